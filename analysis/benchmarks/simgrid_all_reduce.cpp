// A hierarchical ring all-reduce on SimGrid's engine, one actor a rank and one message a step.
//
// usage: simgrid_all_reduce BYTES  SIZE BYTES_PER_S SECONDS  [SIZE BYTES_PER_S SECONDS]...
// Each triple is a one-way ring, innermost first. Prints the simulated seconds.
#include <simgrid/s4u.hpp>

#include <cstdio>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

struct Ring {
  int size;
  int stride;
  double bandwidth;
  double latency;
  std::vector<s4u::Host*> hosts = {};
  std::vector<s4u::Mailbox*> inboxes = {};

  int next(int rank) const { return rank + (rank / stride % size == size - 1 ? 1 - size : 1) * stride; }
};

static std::vector<Ring> rings;

static void go_round(int rank, size_t level, double bytes) {
  static int payload;
  const Ring& ring = rings[level];
  s4u::this_actor::set_host(ring.hosts[rank]);
  for (int step = 1; step < ring.size; step++) {
    auto sent = ring.inboxes[ring.next(rank)]->put_async(&payload, bytes);
    ring.inboxes[rank]->get<int>();
    sent->wait();
  }
}

static void all_reduce(int rank, double bytes) {
  for (size_t level = 0; level < rings.size(); level++) {
    bytes /= rings[level].size;
    go_round(rank, level, bytes);
  }
  for (size_t level = rings.size(); level-- > 0;) {
    go_round(rank, level, bytes);
    bytes *= rings[level].size;
  }
}

int main(int argc, char** argv) {
  s4u::Engine engine(&argc, argv);
  const double bytes = std::stod(argv[1]);
  int ranks = 1;
  for (int i = 2; i + 2 < argc; i += 3) {
    rings.push_back({std::stoi(argv[i]), ranks, std::stod(argv[i + 1]), std::stod(argv[i + 2])});
    ranks *= rings.back().size;
  }

  // A star is SimGrid's cheapest routing: a rank has a host on each ring, with the link that leaves it.
  auto* zone = s4u::create_star_zone("cluster");
  for (size_t level = 0; level < rings.size(); level++) {
    Ring& ring = rings[level];
    for (int rank = 0; rank < ranks; rank++) {
      const auto name = std::to_string(level) + "/" + std::to_string(rank);
      auto* host = zone->create_host(name, 1e9);
      auto* link = zone->create_link(name, ring.bandwidth)->set_latency(ring.latency)->seal();
      zone->add_route(host->get_netpoint(), nullptr, nullptr, nullptr, {s4u::LinkInRoute(link)}, false);
      zone->add_route(nullptr, host->get_netpoint(), nullptr, nullptr, {}, false);
      ring.hosts.push_back(host);
      ring.inboxes.push_back(s4u::Mailbox::by_name(name));
    }
  }
  zone->seal();

  for (int rank = 0; rank < ranks; rank++)
    s4u::Actor::create("rank", rings[0].hosts[rank], all_reduce, rank, bytes);
  engine.run();
  std::printf("%.12e\n", s4u::Engine::get_clock());
}
