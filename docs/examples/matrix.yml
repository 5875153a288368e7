# One job for each task. Each pushes its branch and uploads its run, finished or not.
name: vibe batch

on:
  workflow_dispatch:
    inputs:
      tasks:
        description: A JSON array of tasks
        required: true

permissions:
  contents: write

jobs:
  run:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        task: ${{ fromJSON(inputs.tasks) }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install
        env:
          VIBE_GIT_URL: ${{ vars.VIBE_GIT_URL }}
        run: |
          npm install --global @anthropic-ai/claude-code @openai/codex
          cargo install --locked --git "$VIBE_GIT_URL" vibe
          git config --global user.name vibe
          git config --global user.email vibe@example.invalid
      - name: Run
        env:
          TASK: ${{ matrix.task }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        # The runner is the sandbox, and is thrown away.
        run: vibe run --codex-sandbox danger-full-access --no-wait-on-limit -- "$TASK"
      - name: Push the branch
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git push origin 'refs/heads/vibe/*:refs/heads/vibe/*'
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: run-${{ strategy.job-index }}
          path: .vibe/runs
          include-hidden-files: true
