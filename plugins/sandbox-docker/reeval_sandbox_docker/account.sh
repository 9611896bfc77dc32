# Gives the user $1 (with an optional :group) an account, the home $2 and the workspace $3.
user=${1%%:*} home=$2 workspace=$3
case $1 in *:*) group=${1#*:} ;; *) group= ;; esac

touch /etc/passwd /etc/group
uid=
while IFS=: read -r name _ id primary _; do
    if [ "$name" = "$user" ] || [ "$id" = "$user" ]; then uid=$id group=${group:-$primary}; break; fi
done < /etc/passwd

if [ -z "$uid" ]; then
    case $user in *[!0-9]*)
        echo "The image has no user named $user. Add it with install=[...], or give user= a number." >&2
        exit 1
    esac
    uid=$user group=${group:-$user} name=agent
    if grep -q "^$name:" /etc/passwd /etc/group; then name=agent$uid; fi
    case $group in
        *[!0-9]*) gid=$uid ;;
        *) gid=$group; grep -q ":$gid:" /etc/group || echo "$name:x:$gid:" >> /etc/group ;;
    esac
    shell=/bin/sh
    if [ -x /bin/bash ]; then shell=/bin/bash; fi
    echo "$name:x:$uid:$gid::$home:$shell" >> /etc/passwd
fi

mkdir -p "$home" "$workspace"
if [ "$uid" != 0 ]; then
    chown "$uid:$group" "$home"
    chown -hR "$uid:$group" "$workspace"
fi
