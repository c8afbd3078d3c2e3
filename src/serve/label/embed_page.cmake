# Writes OUTPUT, a C++ file that holds the text of the page's files in FOLDER.
file(GLOB files RELATIVE ${FOLDER} ${FOLDER}/*.css ${FOLDER}/*.html ${FOLDER}/*.js ${FOLDER}/*.svg)
set(entries "")
foreach(name ${files})
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "{\"${name}\", R\"page_text(${text})page_text\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"serve/label/page.h\"
std::span<const pliant::serve::PageFile> pliant::serve::page_files() {
static const PageFile files[] = {\n${entries}};
return files;
}\n")
