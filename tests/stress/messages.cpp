// Messages between random ranks, in every mode, with and without gaps and wildcards.
#include <algorithm>
#include <array>
#include <deque>

#include "round.hpp"

namespace baton::stress {
namespace {

// One end of a message. With gaps, every other word is not part of it.
struct End {
  int name;
  int tag;
  int peer;
  int count;
  int stride = 1;
  Words words{};
};

constexpr Word kGap = 0x6a6a6a6a6a6a6a6a;

Words spread(const Words& dense, int stride) {
  Words words(dense.size() * stride + 1, kGap);
  for (std::size_t at = 0; at < dense.size(); ++at) words[at * stride] = dense[at];
  return words;
}

// The datatype is freed while the request still needs it.
template <class Start>
MPI_Request start(const Round& round, End& end, int peer, int tag, Start function) {
  MPI_Datatype type = MPI_UINT64_T;
  if (end.stride != 1) {
    MPI_Type_vector(end.count, 1, end.stride, MPI_UINT64_T, &type);
    MPI_Type_commit(&type);
  }
  MPI_Request request = MPI_REQUEST_NULL;
  function(end.words.data(), end.stride == 1 ? end.count : 1, type, peer, tag, round.comm, &request);
  if (end.stride != 1) MPI_Type_free(&type);
  return request;
}

MPI_Request start_send(Round& round, End& send) {
  send.stride = round.own_below(5) == 0 ? 2 : 1;
  send.words = spread(round.pattern(send.name, round.rank, send.count), send.stride);
  return start(round, send, send.peer, send.tag, round.own_below(5) == 0 ? MPI_Issend : MPI_Isend);
}

// Receives are posted in the order of their sends and tags are not repeated, so one wildcard changes no match.
MPI_Request start_receive(Round& round, End& receive) {
  receive.stride = round.own_below(5) == 0 ? 3 : 1;
  receive.words.assign(std::size_t{1} * receive.count * receive.stride + 1, kGap);
  const int wildcard = round.own_below(8);
  return start(round, receive, wildcard == 0 ? MPI_ANY_SOURCE : receive.peer, wildcard == 1 ? MPI_ANY_TAG : receive.tag,
               MPI_Irecv);
}

void complete(Round& round, std::vector<MPI_Request>& requests) {
  const auto count = static_cast<int>(requests.size());
  int answer = 0;
  switch (round.own_below(4)) {
    case 0:
      while (answer == 0) MPI_Testall(count, requests.data(), &answer, MPI_STATUSES_IGNORE);
      return;
    case 1:
      while (answer != MPI_UNDEFINED) MPI_Waitany(count, requests.data(), &answer, MPI_STATUS_IGNORE);
      return;
    default:
      MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
  }
}

void pass_along_ring(Round& round) {
  const int count = round.length(19);
  const int before = (round.rank + round.size - 1) % round.size;
  Words words = round.pattern(0, round.rank, count);
  Words received(count);
  if (round.rank % 2 == 0) {
    MPI_Sendrecv(words.data(), count, MPI_UINT64_T, (round.rank + 1) % round.size, 0, received.data(), count,
                 MPI_UINT64_T, before, 0, round.comm, MPI_STATUS_IGNORE);
  } else {
    MPI_Recv(received.data(), count, MPI_UINT64_T, before, 0, round.comm, MPI_STATUS_IGNORE);
    MPI_Send(words.data(), count, MPI_UINT64_T, (round.rank + 1) % round.size, 0, round.comm);
  }
  round.expect("a ring", received, round.pattern(0, before, count));
}

}  // namespace

void exchange_messages(Round& round) {
  if (round.below(4) == 0) return pass_along_ring(round);
  constexpr int kMost = 1024;
  const bool flood = round.below(8) == 0;
  std::deque<End> sends;
  std::deque<End> receives;
  for (int name = 1 + round.below(flood ? kMost - 1 : 16); name > 0; --name) {
    const int tag = static_cast<int>(round.seed % (1 << 20)) * kMost + name;
    const int source = round.below(round.size);
    const int destination = round.below(round.size);
    const int count = round.length(flood ? 9 : 19);
    if (source == round.rank) sends.push_back({name, tag, destination, count});
    if (destination == round.rank) receives.push_back({name, tag, source, count});
  }

  std::vector<MPI_Request> requests;
  auto send = sends.begin();
  auto receive = receives.begin();
  while (send != sends.end() || receive != receives.end()) {
    const bool sending = receive == receives.end() || (send != sends.end() && round.own_below(2) == 0);
    requests.push_back(sending ? start_send(round, *send++) : start_receive(round, *receive++));
    int done = 0;
    if (round.own_below(4) == 0) MPI_Test(&requests.back(), &done, MPI_STATUS_IGNORE);
  }
  complete(round, requests);
  for (const End& end : receives) {
    round.expect("a message", end.words, spread(round.pattern(end.name, end.peer, end.count), end.stride));
  }
}

}  // namespace baton::stress
