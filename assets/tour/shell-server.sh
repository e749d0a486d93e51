#!/usr/bin/env bash
# The tour's language server, since the machine may have none. It reports what `bash -n` says of a saved file.
export LC_ALL=C

send() { printf 'Content-Length: %d\r\n\r\n%s' "${#1}" "$1"; }

# Prints a string field of $message.
field() { [[ $message =~ \"$1\":\"([^\"]*)\" ]] && echo "${BASH_REMATCH[1]}"; }

while read -r _ length && read -r _ && read -rN "${length%$'\r'}" message; do
  case $(field method) in
  initialize)
    [[ $message =~ \"id\":([0-9]+) ]]
    send '{"jsonrpc":"2.0","id":'"${BASH_REMATCH[1]}"',"result":{"capabilities":{}}}'
    ;;
  textDocument/didSave)
    uri=$(field uri)
    path=${uri#file://}
    errors=
    if [[ $(bash -n "$(printf %b "${path//%/\\x}")" 2>&1) =~ line\ ([0-9]+):\ ([^$'\n']*) ]]; then
      at='{"line":'$((BASH_REMATCH[1] - 1))',"character":0}'
      errors='{"range":{"start":'$at',"end":'$at'},"message":"'${BASH_REMATCH[2]//[\"\\]/}'"}'
    fi
    send '{"jsonrpc":"2.0","method":"textDocument/publishDiagnostics","params":{"uri":"'"$uri"'","diagnostics":['"$errors"']}}'
    ;;
  esac
done
