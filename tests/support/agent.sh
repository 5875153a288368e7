#!/bin/sh
# A scripted stand-in for `claude` or `codex`, whichever it is installed as. No model is involved.
#
# A turn runs the first of script/<label>.<attempt>, script/<label> and script/<role>, which sets
# $answer and may do anything else. The role of a question about files is "files" here.
# Like the real CLIs, it reports running totals for the session.
stage=${0%/*}/.. cli=${0##*/}

if [ -z "$VIBE_TURN" ]; then
    [ -f "$stage/script/$cli.$1" ] && . "$stage/script/$cli.$1"
    case "$cli $1" in
        *" --version") echo "scripted $cli" ;;
        "claude auth") echo '{"loggedIn": true, "authMethod": "claude.ai"}' ;;
        "claude -p")
            read -r _ || { echo "Error: Input must be provided" >&2; exit 1; }
            echo '{"response": {"response": {"effective": {"sandbox": {"enabled": true, "allowUnsandboxedCommands": false}}}}}' ;;
        "codex exec") echo "No prompt provided via stdin." >&2; exit 1 ;;
        "codex app-server")
            read -r _ && echo '{"id": 1, "result": {}}' && read -r _ && read -r _
            echo '{"id": 2, "result": {"rateLimits": {"primary": {"usedPercent": '"${used:-12}"'}}}}' ;;
    esac
    exit 0
fi

attempt=1
while [ -e "$stage/seen/$VIBE_TURN.$attempt.args" ]; do attempt=$((attempt + 1)); done
seen=$stage/seen/$VIBE_TURN.$attempt
printf '%s\n' "$cli" "$@" > "$seen.args"
cat > "$seen.prompt"
echo "$VIBE_TURN" >> "$stage/started"

session=$VIBE_TURN-$attempt total=0 previous=
for argument; do
    case $previous in --resume | resume)
        session=$argument
        if ! read -r total 2> /dev/null < "$stage/sessions/$session"; then
            echo "No conversation found; no rollout found for thread id $session" >&2
            exit 1
        fi ;;
    esac
    previous=$argument
done

# Says that the command $2 has started, with the request of $1 tokens that asked for it.
open_tool() {
    case $cli in
        claude) echo '{"type":"assistant","session_id":"'"$session"'","message":{"id":"m1","model":"m","usage":{"input_tokens":'"$1"'},"content":[{"type":"tool_use","id":"t1","name":"Bash","input":{"command":"'"${2:-ls}"'"}}]}}' ;;
        codex) echo '{"type":"item.started","item":{"id":"t1","type":"command_execution","command":"'"${2:-ls}"'"}}' ;;
    esac
}
[ -f "$stage/sessions/$session" ] || echo 0 > "$stage/sessions/$session"
[ "$cli" = codex ] && echo '{"type":"thread.started","thread_id":"'"$session"'"}'

tokens=1000 looks=yes afterwards=
case $VIBE_TURN in *-files) role=files ;; *) role=$VIBE_ROLE ;; esac
for script in "$VIBE_TURN.$attempt" "$VIBE_TURN" "$role"; do
    [ -f "$stage/script/$script" ] && break
done
. "$stage/script/$script"

total=$((total + tokens))
echo $total > "$stage/sessions/$session.new" && mv "$stage/sessions/$session.new" "$stage/sessions/$session"
[ "$looks" = yes ] && open_tool "$tokens"
case $cli in
    claude)
        usage() { echo '{"m":{"inputTokens":'"$1"',"costUSD":'"$1"'e-5,"contextWindow":1000000}}'; }
        printf '{"type":"result","subtype":"success","session_id":"%s","result":%s,"total_cost_usd":%se-5,"modelUsage":%s,"model_usage_since_last_result":%s}\n' \
            "$session" "$answer" "$total" "$(usage $total)" "$(usage $tokens)" ;;
    codex)
        [ "$looks" = yes ] && echo '{"type":"item.completed","item":{"id":"t1","type":"command_execution"}}'
        printf '{"type":"item.completed","item":{"id":"a","type":"agent_message","text":%s}}\n' "$answer"
        echo '{"type":"turn.completed","usage":{"input_tokens":'"$total"'}}' ;;
esac
echo "$VIBE_TURN" >> "$stage/finished"
eval "$afterwards"
