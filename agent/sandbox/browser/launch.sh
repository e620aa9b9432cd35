# Starts Chromium with its DevTools pipe on stdin and stdout.
# Arguments: a folder for its files, the bundle's folder or "", the program, its flags.
folder=$1 bundle=$2
shift 2
mkdir -p "$folder" && home=$(mktemp -d "$folder/home.XXXXXX") || exit
exec 3<&0 4>&1 </dev/null >"$folder/log" 2>&1

# It gets none of the sandbox's variables, which may hold secrets.
variables=(PATH="$PATH" HOME="$home" LANG=C.UTF-8)
certutil=certutil
if [ "$bundle" ]; then
    cd "$bundle" || exit
    variables+=(LD_LIBRARY_PATH="$bundle/lib" FONTCONFIG_PATH="$bundle")
    certutil=./certutil
fi

# Chromium takes a company's certificates only from a database of its own.
if [ -r "$SSL_CERT_FILE" ] && command -v $certutil; then
    mkdir -p "$home/.pki/nssdb"
    count=0
    while IFS= read -r line; do
        if [[ $line == "-----BEGIN CERTIFICATE"* ]]; then
            count=$((count + 1))
            echo "-A -n $count -t C,, -a -i \"$home/$count.pem\""
        fi
        echo "$line" >>"$home/$count.pem"
    done <"$SSL_CERT_FILE" >"$home/batch"
    env -i "${variables[@]}" $certutil -N --empty-password -d "sql:$home/.pki/nssdb"
    env -i "${variables[@]}" $certutil -B -i "$home/batch" -d "sql:$home/.pki/nssdb"
fi

exec env -i "${variables[@]}" "$@" --user-data-dir="$home/profile"
