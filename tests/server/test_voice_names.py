"""The names of uploaded voices: kept as typed, and replaced only if the client allows it."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

import qtts
from qtts.server.service import Service
from qtts.server.settings import Settings
from qtts.voices import store
from support.cloning import cloning_model
from support.server_clients import client, recording, refusal, spoken, wyoming


@pytest.fixture
def upload(server):
    before = set(store.names())

    def send(name, **fields):
        form, files = {"name": name, "consent": "mine", **fields}, {"audio_sample": recording()}
        return client.post(f"{server.url}/v1/audio/voices", data=form, files=files)

    yield send
    for name in set(store.names()) - before:
        store.remove(name)


def listed(server):
    return {each["name"]: each for each in client.get(f"{server.url}/v1/audio/voices").json()["uploaded_voices"]}


@pytest.mark.parametrize(("first", "second", "name"), [("Weiß", "Weiß", "weiss"), ("anna", "Anna", "anna")])
def test_a_taken_name_is_replaced_unless_the_client_says_not_to(server, upload, first, second, name):
    assert upload(first, replace="false").json()["name"] == name
    taken = upload(second, replace="False", consent="other")
    assert second in refusal(taken, 409)
    assert taken.json()["error"].items() >= {"code": "voice_exists", "param": "name"}.items()
    assert "true or false" in refusal(upload(second, replace="never", consent="other"))
    assert listed(server)[name].items() >= {"consent": "mine", "display_name": first}.items()
    assert upload(second, consent="other").is_success
    assert listed(server)[name].items() >= {"consent": "other", "display_name": second}.items()


@pytest.mark.parametrize(("name", "model"), [("ryan", "tts-1"), ("alba", "pocket")])
def test_a_stored_voice_outranks_a_preset(server, upload, name, model):
    preset = spoken(server, model=model, voice=name, seed=1)
    for each in name, "twin":
        store.add(each, qtts.Voice.from_recording(recording()))
    stored, twin = (spoken(server, model=model, voice=each, seed=1) for each in (name, "twin"))
    assert stored == twin != preset


def test_a_stock_name_never_gets_a_stored_voice(upload):
    store.add("second", qtts.Voice.from_recording(recording()))
    with cloning_model() as (model, family):
        family.may_encode.set()
        request = Service({"scripted": model}, Settings()).new_request("openai", None, "verse")
        request.choose_voice("verse", lambda name: ["second"])
        model.speak("One.", **request.options)
        assert family.encodings == 0
        model.speak("One.", voice="second")
        assert family.encodings == 1


def test_of_uploads_at_once_exactly_one_wins(server, upload):
    names = ["Zoë", "zoë", "ZOE\u0308", "ZOË"]
    with ThreadPoolExecutor(len(names)) as pool:
        statuses = list(pool.map(lambda name: upload(name, replace="false", consent=name).status_code, names))
    assert sorted(statuses) == [200, 409, 409, 409]
    kept = listed(server)["zoë"]
    assert kept["consent"] == kept["display_name"] == names[statuses.index(200)]


@pytest.mark.parametrize("typed", ["Mum's voice", 'R&amp;D: *Dr. Who?* <b> #1 – 100% ❤️ "new"'])
def test_either_name_selects_the_voice(server, upload, typed):
    answer = upload(typed).json()
    name = answer["name"]
    assert answer["display_name"] == answer["voice"]["display_name"] == listed(server)[name]["display_name"] == typed
    for each in typed, name:
        assert spoken(server, model="pocket", voice=each)
        assert spoken(server, model="pocket", input=f"[voice:{each}] Hi.")
    assert client.delete(f"{server.url}/v1/audio/voices/{quote(typed)}").is_success
    assert name not in listed(server)


def test_an_unknown_field_of_an_upload_is_named(upload):
    assert "X-Qtts-Dropped" not in upload("known", replace="true").headers
    assert upload("known", transcript="La la.").headers["X-Qtts-Dropped"] == "transcript"


def test_what_a_client_replaces_or_deletes_can_be_restored(server, upload):
    advice = 'qtts voice restore "kept"'
    assert "message" not in upload("Kept", consent="first").json()
    assert advice in upload("Kept", consent="second").json()["message"]
    assert "message" not in upload("Kept", consent="second").json()
    assert advice in client.delete(f"{server.url}/v1/audio/voices/Kept").json()["message"]
    store.restore("kept", 2)
    assert listed(server)["kept"]["consent"] == "first"


def test_a_stored_voice_is_offered_and_spoken_only_with_the_models_that_take_it(server, upload, pocket_model):
    with qtts.load(pocket_model()) as model:
        store.add("Ryan", model.clone(recording()))  # which keeps no recording
    store.add("Ryan's embedding", qtts.Voice([0.5] * 64))
    store.add("Ryan's misfit", qtts.Voice([0.5] * 4))
    assert spoken(server, voice="ryan", seed=1) == spoken(server, model="pocket", voice="ryan", seed=1)
    home_assistant = wyoming(server, "describe", "info")["info"]["tts"][0]["voices"]
    open_webui = client.get(f"{server.url}/open-webui/v1/audio/voices").json()["voices"]
    for labels in {each["description"] for each in home_assistant}, {each["name"] for each in open_webui}:
        ryans = {each for each in labels if each.lower().startswith("ryan")}
        assert ryans == {"ryan (qwen)", "Ryan (pocket)", "Ryan's embedding (base)"}


@pytest.mark.parametrize(("alias", "asked"), [("default", None), ("alloy", "alloy"), ("narrator", "Narrator")])
def test_nobody_stands_in_for_an_aliased_voice_that_was_deleted(alias, asked):
    store.add("Mum", qtts.Voice.from_recording(recording()))
    with cloning_model() as (model, _):
        service = Service({"scripted": model}, Settings(voice_aliases={alias: "Mum"}))
        store.remove("Mum")
        with pytest.raises(qtts.VoiceError, match=f"{alias} stands for the voice 'Mum', which was deleted"):
            service.new_request("openai", None, asked).choose_voice(asked, {"alloy": ["first"]}.get)
