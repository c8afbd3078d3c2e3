pliant_add_tests(contract)
set_source_files_properties(cases_test.cpp PROPERTIES COMPILE_DEFINITIONS CASES_FOLDER="${PROJECT_SOURCE_DIR}/tests/cases")
