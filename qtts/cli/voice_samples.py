"""What a described voice says for its sample: about ten seconds, with a statement and a question."""

SAMPLES = {
    "english": "Good morning. I walked down to the harbour early today, just as the boats were coming in. "
    "Would you like to join me tomorrow, if the weather holds?",
    "chinese": "早上好。今天一早我走到港口，正好看见渔船陆续回来。如果明天天气不错，你愿意和我一起去吗？",
    "french": "Bonjour. Ce matin, j'ai marché jusqu'au port, juste au moment où les bateaux rentraient. "
    "Voulez-vous venir avec moi demain, s'il fait beau ?",
    "german": "Guten Morgen. Heute früh bin ich zum Hafen gegangen, als gerade die Boote zurückkamen. "
    "Möchten Sie morgen mitkommen, wenn das Wetter schön bleibt?",
    "italian": "Buongiorno. Stamattina ho camminato fino al porto, proprio mentre rientravano le barche. "
    "Ti va di venire con me domani, se il tempo è bello?",
    "japanese": "おはようございます。今朝早く港まで歩いたら、ちょうど船が戻ってきました。"
    "明日も晴れたら、一緒に行きませんか？",
    "korean": "안녕하세요. 오늘 아침 일찍 항구까지 걸어갔는데, 마침 배들이 들어오고 있었어요. "
    "내일 날씨가 좋으면 같이 가실래요?",
    "portuguese": "Bom dia. Hoje cedo caminhei até o porto, quando os barcos estavam chegando. "
    "Quer vir comigo amanhã, se o tempo continuar bom?",
    "russian": "Доброе утро. Сегодня мы гуляли у гавани, как раз когда возвращались лодки. "
    "Хотите пойти с нами завтра, если будет хорошая погода?",
    "spanish": "Buenos días. Esta mañana caminé hasta el puerto, justo cuando llegaban los barcos. "
    "¿Quieres venir conmigo mañana, si hace buen tiempo?",
}
