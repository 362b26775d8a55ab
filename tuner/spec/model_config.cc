#include "tuner/spec/model_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "launcher/confine/job_sight.h"
#include "tuner/spec/model_file.h"

namespace partune::tuner {
namespace {

using Count = std::int64_t;

enum class Block { kAttention, kWindowedAttention, kStateSpace, kMlp, kExperts };

// By the names in layer_types and its like, and the letters of hybrid_override_pattern.
std::optional<Block> block_named(std::string_view name) {
  static const std::map<std::string_view, Block> blocks{
      {"full_attention", Block::kAttention},
      {"attention", Block::kAttention},
      {"global", Block::kAttention},
      {"*", Block::kAttention},
      {"sliding_attention", Block::kWindowedAttention},
      {"chunked_attention", Block::kWindowedAttention},
      {"local", Block::kWindowedAttention},
      {"linear_attention", Block::kStateSpace},
      {"mamba", Block::kStateSpace},
      {"conv", Block::kStateSpace},
      {"M", Block::kStateSpace},
      {"mlp", Block::kMlp},
      {"-", Block::kMlp},
      {"moe", Block::kExperts},
      {"E", Block::kExperts}};
  const auto found = blocks.find(name);
  return found == blocks.end() ? std::nullopt : std::optional(found->second);
}

class ShapeReader {
 public:
  explicit ShapeReader(ModelFile& file) : file_(file) {}

  Node read() {
    read_layers();
    hidden_ = file_({"hidden_size", "n_embd", "n_embed", "d_model"}).integer(1, kWidest);
    put("hidden_size", hidden_);
    read_mlp();
    read_attention();
    put("vocab_size", file_.size({"vocab_size", "padded_vocab_size"}));
    const Field longest =
        file_({"max_position_embeddings", "n_positions", "n_ctx", "seq_length", "max_seq_len"});
    const Count positions = longest ? longest.integer(0) : 0;
    put("seq_length", positions);
    read_experts();
    read_state_space();
    if (file_.is_set({"_learnt_positions"})) other_ += positions * hidden_ * (encoder_ > 0 ? 2 : 1);
    put("other_parameters", other_);
    read_tying();
    note_gaps();
    return shape_;
  }

 private:
  static constexpr Count kWidest = 1 << 20;
  static constexpr Count kDeepest = 1 << 16;

  void put(std::string_view key, Count size) {
    if (size > 0) shape_.set(key, Node::from_value(size));
  }

  Count layers_where(const auto& holds) const {
    Count count = 0;
    for (Count layer = 0; layer < layers_; ++layer) count += holds(layer) ? 1 : 0;
    return count;
  }

  bool is_gpt2() { return static_cast<bool>(file_({"n_embd", "n_embed"})); }

  void read_layers() {
    std::vector<std::string> names;
    if (const Field pattern = file_({"hybrid_override_pattern"})) {
      for (const char letter : pattern.text()) names.emplace_back(1, letter);
    } else if (const Field list = file_({"layer_types", "layers_block_type", "attention_layers"});
               list.node().is_list()) {
      names = list.texts();
    }
    std::set<std::string> unknown;
    for (const std::string& name : names) {
      ++blocks_[block_named(name).value_or(Block::kAttention)];
      if (!block_named(name)) unknown.insert(name);
    }
    for (const std::string& name : unknown) {
      file_.note(fmt::format("Layers of the kind \"{}\" are counted as plain attention.", name));
    }
    is_listed_ = !names.empty();
    one_block_a_layer_ = blocks_[Block::kMlp] + blocks_[Block::kExperts] > 0;

    const Field depth =
        file_({"num_hidden_layers", "n_layer", "num_layers", "n_layers", "encoder_layers"});
    layers_ = one_block_a_layer_ ? std::ssize(names) : depth.integer(1, kDeepest);
    if (is_listed_ && std::ssize(names) != layers_) {
      depth.expected(fmt::format("{}, the length of the list of layer types", names.size()));
    }
    if (file_.is_set({"is_encoder_decoder", "_is_encoder_decoder"})) {
      encoder_ = layers_;
      layers_ += file_.size({"num_decoder_layers", "decoder_layers"}, encoder_);
      file_.note("The encoder and the decoder are each taken to see seq_length tokens.");
    }
    put("num_layers", layers_);
    put("encoder_layers", encoder_);
    attention_layers_ = count_attention_layers();
    put("layers_without_attention", layers_ - attention_layers_);
  }

  Count count_attention_layers() {
    if (file_.is_set({"_only_state_space"})) return 0;
    if (file_.is_set({"_state_space_beside_attention"})) return layers_;
    if (is_listed_) return blocks_[Block::kAttention] + blocks_[Block::kWindowedAttention];
    if (const Count period = file_.size({"attn_layer_period"}); period > 0) {
      const Count offset = file_.size({"attn_layer_offset"});
      return layers_where([&](Count layer) { return layer % period == offset; });
    }
    if (const Count period = file_.size({"full_attention_interval"}); period > 0)
      return layers_ / period;
    const Field indices = file_({"attn_layer_indices", "full_attn_idxs"});
    if (!indices && !file_.is_set({"_state_space_by_default"})) return layers_;
    return std::min(std::ssize(indices.items()), layers_);
  }

  void read_mlp() {
    if (file_.is_set({"_only_state_space"})) return put("layers_without_mlp", layers_);
    if (one_block_a_layer_) {
      put("layers_without_mlp", layers_ - blocks_[Block::kMlp] - blocks_[Block::kExperts]);
    }
    const std::optional<bool> gated = is_gated();
    const Count usual = gated == false ? hidden_ * file_.size({"expansion_ratio"}, 4) : 0;
    width_ = file_.size({"intermediate_size", "n_inner", "ffn_hidden_size", "d_ff", "ffn_dim",
                         "encoder_ffn_dim", "block_ff_dim"},
                        usual);
    if (file_.is_set({"block_auto_adjust_ff_dim"})) {
      const Count multiple = file_.size({"block_multiple_of"}, 1);
      width_ = (2 * width_ / 3 + multiple - 1) / multiple * multiple;
    }
    put("intermediate_size",
        file_.size({"intermediate_size_mlp", "dense_intermediate_size"}, width_));
    if (gated) shape_.set("gated_mlp", Node::from_value(*gated));
  }

  std::optional<bool> is_gated() {
    if (const Field kind = file_({"feed_forward_proj"})) return kind.text().starts_with("gated");
    if (const Field known = file_({"_gated"})) return known.boolean();
    const std::string activation =
        file_({"mlp_hidden_act", "hidden_act", "activation_function"}).node().text;
    std::optional<bool> gated;
    if (activation == "silu" || activation.ends_with("glu") || file_({"rms_norm_eps"}))
      gated = true;
    if (activation == "relu2" || (is_gpt2() && !gated)) gated = false;
    file_.note(gated ? fmt::format("The MLP is taken to have {} matrices; see gated_mlp.",
                                   *gated ? "three" : "two")
                     : "The MLP is taken to be gated unless it is 4 times as wide as the model; "
                       "see gated_mlp.");
    return gated;
  }

  void read_attention() {
    if (attention_layers_ == 0) return;
    const Count heads = file_.size({"num_attention_heads", "n_head", "n_heads", "num_heads",
                                    "attention_heads", "encoder_attention_heads"});
    put("num_attention_heads", heads);
    read_window();
    if (const Count rank = file_.size({"kv_lora_rank"}); rank > 0) {
      put("kv_lora_rank", rank);
      put("q_lora_rank", file_.size({"q_lora_rank"}));
      put("head_dim", file_.size({"qk_nope_head_dim"}));
      put("qk_rope_head_dim", file_.size({"qk_rope_head_dim"}));
      put("v_head_dim", file_.size({"v_head_dim"}));
      file_({"num_key_value_heads", "head_dim", "qk_head_dim"});  // these follow from the others
      return;
    }
    const bool has_one_kv_head =
        file_.is_set({"multi_query"}) && !file_.is_set({"new_decoder_architecture"});
    const Count kv_heads = file_.size({"num_key_value_heads", "multi_query_group_num",
                                       "num_kv_heads", "n_head_kv", "kv_n_heads"});
    put("num_key_value_heads", has_one_kv_head ? 1 : kv_heads);
    const Count head = file_.size({"head_dim", "d_kv", "kv_channels", "attention_head_dim"});
    if (head * heads != hidden_) put("head_dim", head);
    if (const Count values = file_.size({"v_head_dim"}); values != head) put("v_head_dim", values);
    if (file_.is_set({"_gated_attention"})) {
      other_ += attention_layers_ * hidden_ * std::min(head > 0 ? heads * head : hidden_, kWidest);
    }
  }

  void read_window() {
    if (file_({"use_sliding_window"}).maybe_boolean() == false) return;
    const Count window = file_.size({"sliding_window", "attention_chunk_size", "window_size"});
    if (window == 0) return;
    Count full = blocks_[Block::kAttention];
    if (!is_listed_) {
      const Field period = file_({"sliding_window_pattern", "_sliding_window_pattern"});
      // A pattern is a period, or one period spelt out, such as "LLLG".
      const Count length = !period                   ? 0
                           : period.node().is_text() ? std::ssize(period.text())
                                                     : period.integer(0);
      full = length > 0 ? layers_ / length : 0;
    }
    if (full >= attention_layers_) return;
    put("sliding_window", window);
    put("full_attention_layers", full);
  }

  void read_experts() {
    const Count experts =
        file_.size({"num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"});
    const Count shared_width =
        file_.size({"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size",
                    "shared_intermediate_size"});
    const Count expert_layers = experts > 1 ? count_expert_layers() : 0;
    if (expert_layers == 0) {
      // A Granite hybrid without experts still calls its MLP the shared one.
      if (experts == 0) put("intermediate_size", shared_width);
      return;
    }
    put("num_experts", experts);
    const Count visited =
        file_.size({"num_experts_per_tok", "num_experts_per_token", "experts_per_token",
                    "top_k_experts", "moe_top_k", "moe_topk", "moe_k"});
    put("experts_per_token", visited);
    if (visited == 0) file_.note("A token is taken to visit 2 experts; see experts_per_token.");
    const Count width = file_.size({"moe_intermediate_size", "expert_intermediate_size"}, width_);
    put("expert_intermediate_size", width);
    const bool is_llama4 = static_cast<bool>(file_({"intermediate_size_mlp"}));  // which has one
    const Count shared = file_.size(
        {"n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "num_shared_expert"},
        is_llama4 ? 1 : 0);
    put("shared_expert_intermediate_size", shared_width > 0 ? shared_width : shared * width);
    put("dense_layers", one_block_a_layer_ ? blocks_[Block::kMlp] : layers_ - expert_layers);
  }

  Count count_expert_layers() {
    if (one_block_a_layer_) return blocks_[Block::kExperts];
    if (const Field kinds = file_({"mlp_layer_types"})) {
      return std::min(std::ranges::count(kinds.texts(), "sparse"), layers_);
    }
    if (const Field listed = file_({"moe_layers"}))
      return std::min(std::ssize(listed.items()), layers_);
    std::set<Count> dense;
    for (const Field& item : file_({"mlp_only_layers"}).items()) dense.insert(item.integer(0));
    const Count first =
        file_.size({"first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"});
    const Count step =
        file_.size({"decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"}, 1);
    const Count period = file_.size({"expert_layer_period"}, 1);
    const Count offset = file_.size({"expert_layer_offset"}) % period;
    return layers_where([&](Count layer) {
      return layer >= first && (layer + 1) % step == 0 && layer % period == offset &&
             !dense.contains(layer);
    });
  }

  void read_state_space() {
    Count layers = one_block_a_layer_ ? blocks_[Block::kStateSpace] : layers_ - attention_layers_;
    if (file_.is_set({"_state_space_beside_attention"})) layers = layers_;
    if (layers == 0) return;
    put("state_space_layers", layers);
    put("state_space_parameters", static_cast<Count>(std::min(state_space_parameters(), 1e15)));
  }

  // The projections into and out of one block; its convolution and norms are small beside them.
  double state_space_parameters() {
    const auto size = [&](ModelFile::Spellings keys, Count usual = 0) -> double {
      return file_.size(keys, usual);
    };
    const double h = hidden_;
    if (const double heads = size({"linear_num_value_heads"}); heads > 0) {  // Gated DeltaNet
      const double keys = size({"linear_num_key_heads"}) * size({"linear_key_head_dim"});
      return h * (2 * keys + 3 * heads * size({"linear_value_head_dim"}) + 2 * heads);
    }
    if (file_({"conv_L_cache"})) return 4 * h * h;  // a gated short convolution
    const double state = size({"mamba_d_state", "ssm_state_size", "state_size"});
    if (state == 0)
      file_.note("The layers without attention are taken to be Mamba's, of its usual size.");
    double inner = size({"mamba_num_heads"}) * size({"mamba_head_dim"});
    if (inner == 0) inner = size({"mamba_d_ssm"});
    if (inner == 0 && file_.is_set({"_only_state_space"})) inner = size({"intermediate_size"});
    if (inner == 0) inner = h * size({"mamba_expand", "expand"}, 2);
    if (const double groups = size({"mamba_n_groups", "n_groups"}); groups > 0) {  // Mamba-2
      return h * (3 * inner + 2 * groups * state +
                  size({"mamba_n_heads", "mamba_num_heads", "num_heads"}));
    }
    const double step_rank = h / 16;
    return inner * (3 * h + 2 * step_rank + 3 * state);
  }

  void read_tying() {
    const std::optional<bool> tied = file_({"tie_word_embeddings"}).maybe_boolean();
    if (tied || is_gpt2()) shape_.set("tied_embeddings", Node::from_value(tied.value_or(true)));
    if (tied) return;
    file_.note(fmt::format("The output head is taken {} the embedding; see tied_embeddings.",
                           is_gpt2() ? "to share" : "not to share"));
  }

  void note_gaps() {
    if (!shape_.find("vocab_size"))
      file_.note("The size of the vocabulary is guessed; give vocab_size.");
    if (attention_layers_ > 0 && !shape_.find("num_attention_heads")) {
      file_.note("The number of heads is guessed; give num_attention_heads.");
    }
    if (width_ == 0 && !shape_.find("num_experts") && !file_.is_set({"_only_state_space"})) {
      file_.note("The width of the MLP is guessed; give intermediate_size.");
    }
    if (file_.size({"word_embed_proj_dim"}, hidden_) != hidden_) {
      file_.note("The embedding is counted at the model's width, not at word_embed_proj_dim.");
    }
    if (file_.size({"num_nextn_predict_layers"}) > 0) {
      file_.note("The layers for multi-token prediction are not counted.");
    }
  }

  ModelFile& file_;
  Node shape_ = Node::object();
  std::map<Block, Count> blocks_;  // if the file lists its layers
  bool is_listed_ = false;
  bool one_block_a_layer_ = false;  // and not a mixer followed by an MLP
  Count layers_ = 0;
  Count encoder_ = 0;
  Count attention_layers_ = 0;
  Count hidden_ = 0;
  Count width_ = 0;
  Count other_ = 0;
};

}  // namespace

Node read_model_config(const std::filesystem::path& path, std::vector<std::string>* notes) {
  ModelFile file(launcher::job_sees_folder(path) ? path / "config.json" : path);
  Node shape = ShapeReader(file).read();
  if (notes != nullptr) std::ranges::move(file.notes(), std::back_inserter(*notes));
  return shape;
}

}  // namespace partune::tuner
