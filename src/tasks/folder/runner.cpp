#include "tasks/folder/runner.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/environment.h"
#include "base/fail.h"
#include "base/fail_again.h"
#include "base/file_watch.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "tasks/folder/journal.h"
#include "tasks/folder/kept_files.h"
#include "tasks/folder/progress.h"
#include "tasks/folder/workers.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

/// Enough to keep up with a GPU.
size_t thread_count() { return std::clamp<size_t>(usable_cores() / 2, 1, 8); }

/// A run that only prints keeps its journal in the user's cache.
std::string journal_in_cache(const std::string& key) {
  const fs::path cache = user_cache_folder();
  if (cache.empty()) fail("there is no home folder");
  const fs::path folder = cache / "runs";
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  return folder / fmt::format("{:016x}.journal", std::hash<std::string>()(key));
}

/// Hands a spent picture's pages back to the system. Else each decoding thread's heap stays as large as it ever was.
void release_pages(Picture& picture) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = picture.bytes().data();
  size_t size = picture.bytes().size();
  if (std::align(page, page, start, size) != nullptr) madvise(start, size / page * page, MADV_DONTNEED);
}

template <typename T>
bool is_ready(const std::future<T>& result) {
  return result.valid() && result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// A picture on its way from the file to the outputs.
struct Item {
  const PictureFile* file = nullptr;
  std::string version;
  /// An interrupted run did it.
  bool is_earlier = false;
  std::future<Picture> decoded;
  /// Why it is skipped.
  std::string problem;
  Findings findings;
  std::future<void> written;
};

class Runner {
 public:
  Runner(const PictureTask& task, const FolderJob& job)
      : task_(task),
        job_(job),
        files_(list_pictures(job.arguments, job.outputs.drawings)),
        outputs_(job.outputs, task, files_) {
    if (!job.overwrite) guard_shared_files();
    if (files_.size() > 1) open_journal();
    if (journal_ && journal_->resumes()) {
      outputs_.remove_drafts(files_);
    } else if (!job.overwrite) {
      outputs_.check_no_labels(files_);
    }
    for (const PictureFile& file : files_) is_earlier_.push_back(was_done(file));
    const size_t earlier = std::count(is_earlier_.begin(), is_earlier_.end(), true);
    if (earlier > 0) fmt::print(stderr, "resuming: {} of {} pictures were done before\n", earlier, files_.size());
    progress_.emplace(files_.size(), earlier);
  }

  size_t run() {
    while (started_ < files_.size() || !waiting_.empty()) answer_batch();
    commit(0);
    outputs_.finish(classes_file_ ? classes_file_->names() : Classes());
    if (journal_) journal_->finish();
    progress_->hide();
    if (files_.size() > 1 && skipped_ > 0) fmt::print(stderr, "skipped {} of {} pictures\n", skipped_, files_.size());
    if (files_.size() == 1 && skipped_ == 0) {
      for (const std::string& file : outputs_.files_of(files_[0])) fmt::print(stderr, "wrote {}\n", file);
    }
    return skipped_;
  }

 private:
  void guard_shared_files() {
    check_replaceable(job_.outputs.coco, kCocoStart);
    check_replaceable(job_.outputs.json_lines, kJsonLinesStart);
    if (!job_.outputs.yolo.empty()) classes_file_.emplace(outputs_.classes_path());
  }

  void open_journal() {
    // A resumed run replaces label files without asking, so it must write the very same ones.
    const OutputPaths& paths = job_.outputs;
    const std::string settings = join({std::to_string(static_cast<int>(task_.kind)), task_.settings, job_.settings,
                                       paths.yolo, paths.labelme, paths.captions, join(job_.arguments, "\n")},
                                      "\n");
    if (const std::string path = outputs_.journal_path(); !path.empty()) {
      journal_.emplace(path, settings, job_.restart);
      return;
    }
    try {
      std::error_code ignored;
      const std::string key = fs::current_path(ignored).string() + settings;
      journal_.emplace(journal_in_cache(key), settings, job_.restart);
    } catch (const Error& error) {
      log(LogLevel::kInfo, "this run could not be resumed: {}", error.what());
    }
  }

  bool was_done(const PictureFile& file) const {
    return journal_ && journal_->resumes() && journal_->has(file.path, version_of(file.path)) &&
           std::ranges::all_of(outputs_.files_of(file), path_exists);
  }

  Picture decode(const std::string& path) const {
    Picture picture = Picture::load(path);
    try {
      if (task_.check) task_.check(picture);
    } catch (const Error& error) {
      fail_again(error, "{}: {}", path, error.what());
    }
    return picture;
  }

  void decode_ahead() {
    for (; started_ < files_.size() && waiting_.size() < task_.batch + decoders_.size(); ++started_) {
      const PictureFile& file = files_[started_];
      Item& item = waiting_.emplace_back(Item{&file, version_of(file.path), is_earlier_[started_]});
      if (!item.is_earlier) item.decoded = decoders_.start([this, &file] { return decode(file.path); });
    }
  }

  /// A model's own files lead to others, such as configs and names, so only loading it shows which they all are.
  std::vector<std::string> open_and_note_sources() {
    const FileWatch watch;
    std::vector<std::string> names = task_.open();
    if (journal_) journal_->add_sources(watch.paths());
    return names;
  }

  void open_model() {
    if (std::exchange(is_open_, true)) return;
    progress_->hide();
    const std::vector<std::string> names = open_and_note_sources();
    for (size_t i = 0; classes_file_ && i < names.size(); ++i) classes_file_->check(static_cast<int>(i), names[i]);
    outputs_.set_classes(names);
  }

  void answer_batch() {
    std::vector<Picture> pictures;
    std::vector<Item*> items;
    for (decode_ahead(); !waiting_.empty() && pictures.size() < task_.batch; decode_ahead()) {
      Item& item = answered_.emplace_back(std::move(waiting_.front()));
      waiting_.pop_front();
      try {
        if (!item.is_earlier) pictures.push_back(item.decoded.get());
      } catch (const Error& error) {
        item.problem = error.what();
      }
      if (pictures.size() > items.size()) items.push_back(&item);
      if (pictures.empty()) break;
    }
    if (!pictures.empty()) answer(pictures, items);
    commit(task_.batch + writers_.size());
  }

  void answer(std::span<Picture> pictures, std::span<Item*> items) {
    open_model();
    std::vector<Findings> all;
    try {
      all = task_.answer(pictures);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kRefused) throw;
      if (items.size() == 1) items[0]->problem = fmt::format("{}: {}", items[0]->file->path, error.what());
      for (size_t i = 0; items.size() > 1 && i < items.size(); ++i) answer(pictures.subspan(i, 1), items.subspan(i, 1));
      return;
    }
    if (all.size() != items.size()) fail_internal("{} pictures got {} answers", items.size(), all.size());
    for (size_t i = 0; i < items.size(); ++i) start_writing(*items[i], std::move(all[i]), std::move(pictures[i]));
  }

  void start_writing(Item& item, Findings findings, Picture picture) {
    for (const FoundObject& object : findings.objects) {
      if (classes_file_) classes_file_->check(object.class_index, object.class_name());
    }
    item.findings = std::move(findings);
    item.findings.picture = item.file->path;
    item.findings.width = picture.width();
    item.findings.height = picture.height();
    // Fresh pages slow decoding, which matters only if the model waits for it.
    if (!outputs_.draws() && !waiting_.empty() && is_ready(waiting_.front().decoded)) release_pages(picture);
    if (outputs_.files_of(*item.file).empty()) return;
    std::optional<Picture> pixels;
    if (outputs_.draws()) pixels = std::move(picture);
    item.written = writers_.start([this, &item, pixels = std::move(pixels)]() mutable {
      outputs_.write_files(*item.file, item.findings, std::move(pixels));
    });
  }

  /// Reports the pictures whose files are written, in order, and waits until at most `most_left` remain.
  void commit(size_t most_left) {
    for (; !answered_.empty(); answered_.pop_front()) {
      Item& item = answered_.front();
      if (item.written.valid()) {
        if (!is_ready(item.written) && answered_.size() <= most_left) return;
        item.written.get();
      }
      if (!item.problem.empty() || prints_to_terminal_) progress_->hide();
      if (item.problem.empty()) {
        record(item);
      } else {
        fmt::print(stderr, "error: {}\n", item.problem);
        ++skipped_;
      }
      if (!item.is_earlier) progress_->advance();
    }
  }

  void record(Item& item) {
    if (item.is_earlier) {
      item.findings = journal_->earlier(item.file->path);
      if (outputs_.lists_classes()) open_model();
    } else if (journal_) {
      journal_->add(item.findings, item.version);
    }
    outputs_.add(*item.file, item.findings);
    job_.report(item.findings);
  }

  const PictureTask& task_;
  const FolderJob& job_;
  const std::vector<PictureFile> files_;
  const bool prints_to_terminal_ = isatty(STDOUT_FILENO) != 0;
  Outputs outputs_;
  /// Absent if it may be replaced.
  std::optional<ClassesFile> classes_file_;
  std::optional<Journal> journal_;
  std::optional<FolderProgress> progress_;
  std::vector<bool> is_earlier_;
  bool is_open_ = false;
  size_t started_ = 0;
  size_t skipped_ = 0;
  /// Being decoded, and being written. A deque leaves its items where they are.
  std::deque<Item> waiting_;
  std::deque<Item> answered_;
  /// Last, so that they end before what their jobs use.
  Workers decoders_{std::min(thread_count(), files_.size())};
  Workers writers_{decoders_.size()};
};

}  // namespace

size_t run_folder(const PictureTask& task, const FolderJob& job) { return Runner(task, job).run(); }

}  // namespace pliant
