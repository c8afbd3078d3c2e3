# The Debian packages that a build needs.
build_tools=(ca-certificates ccache cmake flatbuffers-compiler g++ make mold ninja-build pkg-config python3-dev)
libraries=(libcli11-dev libcurl4-openssl-dev libflatbuffers-dev libfmt-dev libhwy-dev libjpeg-dev libpng-dev
  libprotozero-dev libstb-dev libutf8proc-dev libwebp-dev libxxhash-dev libyaml-cpp-dev libzip-dev nettle-dev
  nlohmann-json3-dev)
server_libraries=(libboost1.81-dev libgrpc++-dev zlib1g-dev)
test_libraries=(libgmock-dev libgtest-dev)
