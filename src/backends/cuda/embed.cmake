# Writes OUTPUT, a C++ file that holds the text of every kernel file in FOLDER.
file(GLOB files RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
set(entries "")
foreach(name ${files})
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "{\"${name}\", R\"kernel_text(${text})kernel_text\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/device/embedded.h\"
std::span<const pliant::cuda::EmbeddedFile> pliant::cuda::embedded_files() {
static const EmbeddedFile files[] = {\n${entries}};
return files;
}\n")
