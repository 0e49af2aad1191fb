#include "engine/row_reader.h"

namespace tokenmill {

RowReader::RowReader(const EngineConfig& config, ThreadPool& pool)
    : width_(config.pooling ? config.pooling->width : config.vocab_size),
      pool_(pool),
      samplers_(pool.size(), Sampler(config.logprobs_mode)) {}

void RowReader::read_step(Worker& worker, const Schedule& schedule, const Sequences& sequences) {
  tasks_.clear();
  for (size_t i = 0; i < schedule.sequences.size(); ++i) {
    const ScheduledSequence& sequence = schedule.sequences[i];
    const SequenceSpan& span = schedule.plan.sequences[i];
    for (int row = span.row_count - sequence.logit_count; row < span.row_count; ++row) {
      tasks_.push_back({.owner = sequences.owner_if_any(sequence.id),
                        .position = span.first_position + row + 1,
                        .input = schedule.plan.tokens[span.first_row + row]});
    }
  }
  worker.collect([this](int first, std::span<float> values) {
    read_slice(std::span(tasks_).subspan(first, values.size() / width_), values);
  });
}

// Rows that must be read in order go to the thread that has the row before them.
void RowReader::read_slice(std::span<const Task> tasks, std::span<float> values) {
  const int rows = static_cast<int>(tasks.size());
  const auto follows = [&](int row) {
    if (row == 0 || row == rows || tasks[row].owner.job == nullptr) return false;
    const Task& task = tasks[row];
    return task.owner == tasks[row - 1].owner && task.owner.job->is_read_in_order(task.position);
  };
  pool_.parallel_for(rows, [&](int row, int thread) {
    if (follows(row) || tasks[row].owner.job == nullptr) return;
    do {
      const auto& [owner, position, input] = tasks[row];
      owner.job->read_row(owner.branch, {position, input, values.subspan(row * width_, width_)},
                          samplers_[thread]);
    } while (follows(++row));
  });
}

void RowReader::read_held(std::vector<Choice*> choices) {
  std::erase_if(choices, [](const Choice* choice) { return !choice->is_due(); });
  pool_.parallel_for(static_cast<int>(choices.size()),
                     [&](int index, int thread) { choices[index]->read_held(samplers_[thread]); });
}

}  // namespace tokenmill
