"""An eye exam for vision-language models, whose results anyone can check."""
