version: 1
stages:
  - {name: drafter, prompt: Draft it.}
  - {name: editor, prompt: Edit it.}
