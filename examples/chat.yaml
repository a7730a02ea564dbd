# The sample's model-written conversations, in SmolLM2's ids and template, for finetune_chat.py.
#
#     corpusmill build --config examples/chat.yaml

corpora:
  tutor:
    format: jsonl
    lang: en
    messages: messages
    splits: {train: ../sample/chats.jsonl, valid: ../sample/chats.valid.jsonl}

datasets:
  chat:
    corpora: [tutor]
    lang: en
    tokenizer: {type: pretrained, path: HuggingFaceTB/SmolLM2-135M-Instruct}
    chat: true
