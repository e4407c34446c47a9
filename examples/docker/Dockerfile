# From the repository's root:  docker build -f examples/docker/Dockerfile -t holdpoint .
FROM debian:12-slim AS build
# Debian 12 has neither GCC 16 nor CMake 4.4. conda-forge's GCC is pointed at Debian's libraries.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libc6-dev && \
    micromamba create -y -p /opt/gcc -c conda-forge gxx=16 && \
    micromamba create -y -p /opt/cmake -c conda-forge cmake=4.4 && \
    ln -s /opt/cmake/bin/cmake /opt/cmake/bin/cpack /usr/local/bin/ && \
    rm -r /opt/gcc/*-conda-linux-gnu/sysroot && triplet=$(uname -m)-linux-gnu && \
    printf '#!/bin/sh\nexec /opt/gcc/bin/g++ --sysroot=/ -B/usr/lib/%s -idirafter /usr/include/%s "$@"\n' \
      "$triplet" "$triplet" > /usr/local/bin/c++ && \
    chmod +x /usr/local/bin/c++
COPY . /src
RUN /src/examples/package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/built \
    apt-get update && apt-get install -y --no-install-recommends /built/holdpoint_*.deb && \
    rm -rf /var/lib/apt/lists/*
USER holdpoint
EXPOSE 8480 8481
ENTRYPOINT ["holdpoint"]
CMD ["serve", "--config", "/etc/holdpoint/holdpoint.yaml"]
