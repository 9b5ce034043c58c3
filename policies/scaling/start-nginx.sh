#!/bin/sh
set -eu
own=$CUELIGHT_INSTANCE_PATH/$CUELIGHT_NODE
mkdir -p "$own/backends"
cat >"$own/nginx.conf" <<END
pid pid;
events {}
http {
    access_log access.log;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    # An upstream cannot be empty.
    upstream web { include backends/*; server 127.0.0.1:1 down; }
    server { listen 127.0.0.1:${port:?}; location / { proxy_pass http://web; } }
}
END
nginx -p "$own" -c nginx.conf -e error.log
