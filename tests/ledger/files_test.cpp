#include "ledger/audit.hpp"
#include "ledger/maintenance.hpp"
#include "policy/base/file.hpp"
#include "tests/ledger/databases.hpp"

namespace holdpoint::ledger {
namespace {

namespace fs = std::filesystem;

class Files : public LedgerTest {
 protected:
  void SetUp() override { settings.key.clear(); }
  bool is_open_refused(std::string_view expected_text) {
    const auto opened = Ledger::open(settings);
    return !opened && opened.error().message.find(expected_text) != std::string::npos;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Files, testing::Values(Engine::sqlite), get_engine_name);

TEST_P(Files, HaveMode0600) {
  save_row(nullptr, {.id = "a"});
  ASSERT_TRUE(create_backup(settings, directory / "copy.db"));
  EXPECT_TRUE(fs::exists(get_key_path(settings)));
  for (const auto& file : fs::directory_iterator(directory)) {
    EXPECT_EQ(file.status().permissions(), fs::perms(0600)) << file;
  }
}

TEST_P(Files, MissingKeyFileIsNotRegenerated) {
  save_row(nullptr, {.id = "a"});
  close_ledger();
  fs::remove(get_key_path(settings));
  EXPECT_TRUE(is_open_refused("cannot read the ledger's key"));
  EXPECT_FALSE(fs::exists(get_key_path(settings)));
}

TEST_P(Files, SecondWriterIsRefusedThroughASymlink) {
  save_row(nullptr, {.id = "a"});
  fs::create_symlink(settings.path, directory / "link.db");
  settings.path = directory / "link.db";
  EXPECT_TRUE(is_open_refused("in use by another holdpoint process"));
}

TEST_P(Files, NonLedgerFilesAreNotModified) {
  execute_sql("CREATE TABLE customers (name)");
  const auto before = *read_file(settings.path);
  EXPECT_TRUE(is_open_refused("another program's database"));
  EXPECT_EQ(*read_file(settings.path), before);
  ASSERT_TRUE(write_file(settings.path, std::string(200, 'x')));
  EXPECT_TRUE(is_open_refused("not a database"));
  settings.path = directory / "absent" / "holdpoint.db";
  EXPECT_TRUE(is_open_refused("No such file or directory"));
  EXPECT_NE(verify_ledger(settings).error().message.find("there is no ledger"), std::string::npos);
}

TEST_P(Files, BackupOfARunningLedgerOpensAsARestore) {
  save_row(nullptr, {.id = "a"});
  const Settings copy{.path = directory / "copy.db", .key = *read_file(get_key_path(settings))};
  ASSERT_TRUE(create_backup(settings, copy.path));
  save_row(nullptr, {.id = "b"});
  EXPECT_FALSE(create_backup(settings, copy.path));
  close_ledger();
  settings = copy;
  EXPECT_TRUE(verify_ledger(settings)->findings.empty());
  EXPECT_TRUE(get_row("a").row);
  EXPECT_FALSE(get_row("b").row);
  EXPECT_NE(get_ledger().get_restore_time(), Time());
}

TEST_P(Files, OverwritingInPlaceIsARestoreAndRenamingIsNot) {
  save_row(nullptr, {.id = "a"});
  close_ledger();
  fs::create_directory(directory / "backup");
  for (const auto& file : fs::directory_iterator(directory)) {
    if (file.is_regular_file()) fs::copy(file, directory / "backup");
  }
  save_row(nullptr, {.id = "b"});
  close_ledger();
  fs::permissions(settings.path, fs::perms(0640));
  fs::rename(settings.path, directory / "renamed.db");
  fs::rename(directory / "renamed.db", settings.path);
  Time restore_time = get_ledger().get_restore_time();
  EXPECT_EQ(restore_time, Time());
  for (int i = 0; i < 2; ++i) {
    save_row(nullptr, {.id = "c"});
    close_ledger();
    fs::copy(directory / "backup", directory,
             fs::copy_options::overwrite_existing | fs::copy_options::recursive);
    EXPECT_GT(get_ledger().get_restore_time(), restore_time);
    restore_time = get_ledger().get_restore_time();
    close_ledger();
    EXPECT_EQ(get_ledger().get_restore_time(), restore_time);
  }
}

TEST_P(Files, NewLedgerIgnoresTheCommitMarkerOfADeletedOne) {
  save_row(nullptr, {.id = "a"});
  close_ledger();
  fs::remove(settings.path);
  EXPECT_EQ(get_ledger().get_restore_time(), Time());
}

TEST_P(Files, KeyFileRotationSurvivesACrashBeforeOrAfterItsCommit) {
  save_row(nullptr, {.id = "a"});
  close_ledger();
  const auto old_key = *read_file(get_key_path(settings));
  ASSERT_TRUE(generate_key(get_next_key_path(settings)));
  EXPECT_TRUE(get_row("a").row);
  close_ledger();
  ASSERT_TRUE(rotate_key(settings, ""));
  const auto new_key = *read_file(get_key_path(settings));
  EXPECT_NE(new_key, old_key);
  fs::rename(get_key_path(settings), get_next_key_path(settings));
  ASSERT_TRUE(write_file(get_key_path(settings), old_key));
  EXPECT_TRUE(get_row("a").row);
  EXPECT_EQ(*read_file(get_key_path(settings)), new_key);
}

}  // namespace
}  // namespace holdpoint::ledger
