// Package engine runs channels on one node. It opens their devices, supervises their
// sources, takes this node's share of the queues, and reloads channel files.
//
// A message's path is in the packages below this one: queue stores and
// dispatches it, and stage runs it through the devices. What people ask and do
// is in the packages above: inspect and operate. Those see the running channels
// through a [Snapshot].
//
// # Goroutines
//
// [Engine.Run] starts these, and waits for them:
//
//   - One for each source, which is restarted when it fails, and one for each device's start-up probe (device.go).
//   - The lease manager, which sends the node's heartbeat, and takes and releases leases (lease_manager.go).
//     For each lease it starts one goroutine that dispatches the queue (lease_run.go).
//   - Watchers of halts, of unconfirmed edits, of doubtful failures, and of other nodes' requests to reload.
//   - Reporters of samples, of stalls, of events, and of the devices' results.
//   - The check for secrets in messages from before an upgrade, until that is done.
//   - One for each [Service].
//
// A reload runs in its caller's goroutine. It starts one more for each channel that it replaces.
//
// # Locks
//
// reloadMu is held through a reload or a confirmation. haltsMu is held while the
// channels' pause gates are set. reloadMu comes first where both are needed.
// The locks inside pauseGate, lifecycle and reloadGate are never held while another is taken.
//
// # Invariants
//
//   - A snapshot does not change. A reload stores a new one, and only once nothing can fail.
//   - A channel's devices are closed only after all of their users have left its lifecycle.
//   - At most one version of a queue is dispatched at a time, and only under a lease.
//   - A node keeps a lease until the messages in flight under it are settled.
package engine
