// The command line of `baton loss`. It is a header so that CLI11, which is slow to compile, is compiled only once.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <memory>

#include "loss/forecast.hpp"
#include "loss/repeater.hpp"

namespace baton::loss {

inline void add_command(CLI::App& baton) {
  using transport::loss::Remedies;
  struct Options {
    Question question;
    Remedies given;
    Remedies copies{.nak_copies = 2, .resend_copies = 1};
    std::vector<std::string> ports;
  };
  const auto options = std::make_shared<Options>();
  const CLI::Range few(0, transport::loss::kMostOfARemedy);
  const auto add_copies = [&](CLI::App* to, Remedies& remedies) {
    to->add_option("--nak-copies", remedies.nak_copies, "Copies that a switch adds to each NAK")->check(few);
    to->add_option("--resend-copies", remedies.resend_copies, "And to the first packet of a retransmission")
        ->check(few);
  };

  CLI::App* const command =
      baton.add_subcommand("loss", "Predict what packet loss costs on RDMA, and mend it on a switch");
  command->require_subcommand(0, 1)->option_defaults()->always_capture_default();
  Question& question = options->question;
  command->add_option("--rate", question.rate, "A packet's chance of loss: 1e-4, or 0.01%")->type_name("P");
  command->add_option("--control-rate", question.control_rate, "That of an ACK, NAK or guard, if it differs")
      ->type_name("P");
  command->add_option("--size", question.size, "Of a message, with K, M or G for powers of 1024")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("BYTES");
  command->add_option("--quantile", question.quantile, "The share of messages to spare a timeout")->type_name("Q");
  command->add_option("--mtu", question.mtu, "The data in a packet")->type_name("BYTES");
  command->add_option("--timeout", question.timeout, "The adapter's, for retransmission")->type_name("SECONDS");
  command->add_option("--round-trip", question.round_trip, "Of a short packet")->type_name("SECONDS");
  command->add_option("--speed", question.gigabits, "The link's")->type_name("GBIT/S");
  command->add_flag("--soft-roce", question.soft_roce, "The sender ignores a second NAK until it gets an ACK");
  command->add_option("--guards", options->given.guards, "Also predict for this many, and the copies below")
      ->check(few);
  add_copies(command, options->given);
  command->add_flag("--json", question.json, "Print JSON instead");
  command->callback([options, command] {
    if (!command->get_subcommands().empty()) return;
    if (command->count("--rate") == 0) throw CLI::RequiredError("--rate");
    if (command->count("--guards") + command->count("--nak-copies") + command->count("--resend-copies") != 0) {
      options->question.given = options->given;
    }
    std::fputs(forecast(options->question).c_str(), stdout);
  });

  CLI::App* const on = command->add_subcommand("attach", "Repeat the NAKs and resent packets that leave these ports");
  on->add_option("PORT", options->ports, "Interfaces of this Linux bridge or router")->required()->default_str("");
  add_copies(on, options->copies);
  on->callback([options] { attach(options->ports, options->copies); });
  CLI::App* const off = command->add_subcommand("detach", "Stop that, and say how much was repeated");
  off->add_option("PORT", options->ports, "Interfaces of this Linux bridge or router")->required()->default_str("");
  off->callback([options] { detach(options->ports); });
}

}  // namespace baton::loss
