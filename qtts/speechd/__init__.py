"""An output module for speech-dispatcher, through which the programs of a Linux desktop speak."""
