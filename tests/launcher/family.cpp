// Makes sessions, spawns and connects, as its arguments say. test_processes.py checks what it prints.
#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace {

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

// Has everybody add up a short and a long vector of ones.
void count_heads(MPI_Comm comm, const char* what) {
  std::vector<int> ones(1 << 17, 1);
  int heads = 0;
  MPI_Allreduce(ones.data(), &heads, 1, MPI_INT, MPI_SUM, comm);
  MPI_Allreduce(MPI_IN_PLACE, ones.data(), 1 << 17, MPI_INT, MPI_SUM, comm);
  if (rank_in(comm) == 0) std::printf("%s: %d %d\n", what, heads, ones.back());
}

MPI_Comm merged(MPI_Comm both) {
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Intercomm_merge(both, 0, &all);
  return all;
}

void meet_and_part(MPI_Comm both) {
  MPI_Comm all = merged(both);
  count_heads(all, "together");
  MPI_Comm_disconnect(&all);
  MPI_Comm_disconnect(&both);
}

void print_error(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  std::puts(text);
}

MPI_Session use_a_session() {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_create_from_group(group, "family", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  count_heads(comm, "session");
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  return session;
}

// A letter for each step.
void live_through(std::string_view steps) {
  std::vector<MPI_Session> sessions;
  for (const char step : steps) {
    if (step == 'I') MPI_Init(nullptr, nullptr);
    if (step == 'F') MPI_Finalize();
    if (step == 'W') count_heads(MPI_COMM_WORLD, "world");
    if (step == '(') sessions.push_back(use_a_session());
    if (step == ')') MPI_Session_finalize(&sessions.back()), sessions.pop_back();
    if (step == 'X') std::exit(3);
  }
}

void be_child(std::string_view fate, char** arguments) {
  MPI_Comm parent = MPI_COMM_NULL;
  MPI_Comm_get_parent(&parent);
  const bool last = rank_in(MPI_COMM_WORLD) == 1;
  if (fate == "crash" && last) std::raise(SIGKILL);
  if (fate == "abort" && last) MPI_Abort(MPI_COMM_WORLD, 42);
  if (fate == "hang") {
    if (last) std::puts("ready");
    pause();
  }
  for (; *arguments != nullptr && last; ++arguments) std::printf("argument '%s'\n", *arguments);
  meet_and_part(parent);
  MPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL) std::puts("the parent is still there");
  if (fate == "late") {
    MPI_Finalize();
    usleep(100000);
    if (last) std::puts("late words");
    std::exit(5);
  }
}

void spawn(char** command) {
  MPI_Comm children = MPI_COMM_NULL;
  const int code =
      MPI_Comm_spawn(command[0], command + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  code == MPI_SUCCESS ? meet_and_part(children) : print_error(code);
}

void serve(const char* service) {
  char port[MPI_MAX_PORT_NAME];
  if (rank_in(MPI_COMM_WORLD) == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(service, MPI_INFO_NULL, port);
    std::printf("%s\n", port);
    std::fflush(stdout);
  }
  MPI_Comm clients = MPI_COMM_NULL;
  MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &clients);
  meet_and_part(clients);
}

// `name` is a service's or a port's.
void call(const std::string& name, std::string_view fate) {
  char port[MPI_MAX_PORT_NAME] = {};
  if (MPI_Lookup_name(name.c_str(), MPI_INFO_NULL, port) != MPI_SUCCESS) name.copy(port, sizeof port - 1);
  MPI_Comm servers = MPI_COMM_NULL;
  const int code = MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &servers);
  if (fate == "crash") std::raise(SIGKILL);
  code == MPI_SUCCESS ? meet_and_part(servers) : print_error(code);
}

void be_impatient() {
  char port[MPI_MAX_PORT_NAME];
  MPI_Open_port(MPI_INFO_NULL, port);
  call(port, "");
  MPI_Close_port(port);
  call(port, "");
}

void join(int socket) {
  MPI_Comm both = MPI_COMM_NULL;
  const int code = MPI_Comm_join(socket, &both);
  code == MPI_SUCCESS ? meet_and_part(both) : print_error(code);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view action = argv[1];
  if (action == "steps") {
    live_through(argv[2]);
    return 0;
  }
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (action == "spawn") spawn(argv + 2);
  if (action == "child") be_child(argv[2], argv + 3);
  if (action == "serve") serve(argv[2]);
  if (action == "call") call(argv[2], argc > 3 ? argv[3] : "");
  if (action == "impatient") be_impatient();
  if (action == "join") join(std::stoi(argv[2]));
  MPI_Finalize();
}
