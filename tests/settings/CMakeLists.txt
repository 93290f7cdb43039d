convoke_add_suite(settings)
target_compile_definitions(test_settings PRIVATE SETTINGS_PAGE="${PROJECT_SOURCE_DIR}/docs/settings.md")
