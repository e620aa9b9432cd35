# Chromium with its loader, libraries and fonts in one folder, so that it runs in any Linux image.
FROM debian:bookworm-slim AS build
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    chromium-headless-shell fonts-dejavu-core fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
    libnss3-tools patchelf
WORKDIR /bundle
# NSS loads its modules by name, so ldd does not list them. The loader's path is relative: start in this folder.
RUN mkdir lib \
 && cp -rL /usr/lib/chromium/. /usr/bin/certutil . \
 && rm -f libVkLayer* libVkICD* \
 && find /usr/lib \( -name 'libsoftokn3.so' -o -name 'libfreebl*3.so' -o -name 'libnssckbi.so' \) -exec cp -L {} lib \; \
 && ldd chromium-headless-shell certutil *.so lib/*.so | awk '$3 ~ /^\/(usr\/)?lib/ { print $3 }' | sort -u \
    | xargs -I{} cp -L {} lib \
 && cp -L "$(patchelf --print-interpreter certutil)" lib/loader \
 && patchelf --set-interpreter lib/loader chromium-headless-shell certutil \
 && cp -rL /usr/share/fonts fonts \
 && cp -rL /etc/fonts/conf.d fonts.d \
 && echo '<fontconfig><dir prefix="relative">fonts</dir><cachedir prefix="xdg">fonts</cachedir>' \
         '<include>fonts.d</include></fontconfig>' >fonts.conf

FROM scratch
COPY --from=build /bundle /bundle
