//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// names counts how often a channel, its queues and its other devices have been renamed.
type names struct{ channel, queues, devices int }

// nameAfter is what something is called after so many renames.
func nameAfter(first string, renames int) string {
	if renames == 0 {
		return first
	}
	return fmt.Sprintf("%s-v%d", first, renames+1)
}

// nameKeys is the YAML for a name. It has renamed_from only if the last rename changed that name.
func nameKeys(first string, now, before int, separator string) string {
	keys := "name: " + nameAfter(first, now)
	if now != before {
		keys += separator + "renamed_from: " + nameAfter(first, before)
	}
	return keys
}

// renaming is the state of a route's renames.
type renaming struct {
	// renameLock is locked while a rename is in progress.
	renameLock sync.Mutex
	// planned counts the renames that are still to come, or under way.
	planned atomic.Int32
	// last is the route's last message that is not poison.
	last int

	// history has the first names, and those after each rename. The route's lock guards it and trackedMessage.
	history        []names
	trackedMessage *trackedMessage
}

// A trackedMessage is a message that the destination rejects until it arrives under the new names. It
// therefore waits at a device while that is renamed, and its idempotency key is seen before and after the
// rename.
type trackedMessage struct {
	// renames is the count that the new channel file sends.
	renames int
	message int
	// chosen is set once message is, and crossed once the message has come under the new names.
	chosen, crossed atomic.Bool
}

// rejects reports whether the destination answers 503 to a message that is not yet delivered.
// The last message waits for all planned renames, so that each of them finds a message to track.
func (c *renaming) rejects(message, renames int) bool {
	if tracked := c.trackedMessage; tracked != nil {
		if !tracked.chosen.Load() {
			tracked.message = message
			tracked.chosen.Store(true)
		}
		if message == tracked.message {
			if renames < tracked.renames {
				return true
			}
			tracked.crossed.Store(true)
		}
	}
	return message == c.last && c.planned.Load() > 0
}

// rename changes a route's names, has one node load them, and then the others.
// It returns when the tracked message has arrived under the new names.
func (r *rig) rename(ctx context.Context, f *plannedFault) error {
	c := r.routes[f.Flow]
	c.renameLock.Lock()
	defer c.renameLock.Unlock()
	defer c.planned.Add(-1)

	c.mu.Lock()
	tracked := &trackedMessage{renames: len(c.history)}
	c.trackedMessage = tracked
	c.mu.Unlock()
	if !waitUntil(ctx, tracked.chosen.Load) {
		return ctx.Err()
	}
	var err error
	if f.Kind == RenameAtStart {
		err = r.renameAtStart(ctx, f)
	} else {
		err = r.renameByReload(ctx, f)
	}
	// A reload fails while the database does, so it may have to be asked for again.
	for err == nil && !tracked.crossed.Load() {
		err = errors.Join(ctx.Err(), r.reloadAll())
		wait, cancel := context.WithTimeout(ctx, time.Second)
		waitUntil(wait, tracked.crossed.Load)
		cancel()
	}
	return err
}

// renameAtStart kills a node, and changes the file just before the node starts again.
func (r *rig) renameAtStart(ctx context.Context, f *plannedFault) error {
	var written error
	err := r.injectNodeFault(ctx, f, func() { written = r.writeNames(f) })
	return errors.Join(err, written)
}

// renameByReload reloads one node through the API, and leaves the others with the old file for a while.
func (r *rig) renameByReload(ctx context.Context, f *plannedFault) error {
	f.Begin = r.now()
	if err := r.writeNames(f); err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	// Another fault may make the call fail, but none may make the server refuse the rename as risky.
	_, err := r.nodes[f.Node].call(call, http.MethodPost, "/api/v1/reload", nil)
	if statusOf(err) == http.StatusConflict {
		return err
	}
	backoff.Sleep(ctx, f.length)
	return nil
}

func (r *rig) writeNames(f *plannedFault) error {
	r.faultLocks.reload.Lock()
	defer r.faultLocks.reload.Unlock()
	c := r.routes[f.Flow]
	c.mu.Lock()
	old := c.history[len(c.history)-1]
	c.history = append(c.history, names{old.channel + f.step.channel, old.queues + f.step.queues, old.devices + f.step.devices})
	c.mu.Unlock()
	return r.writeChannel(c)
}

func (r *rig) reloadAll() (err error) {
	for _, n := range r.nodes {
		err = errors.Join(err, n.signal(syscall.SIGHUP))
	}
	return err
}

// awaitNames requires every node to know the route by its last names. One may have missed a reload.
func (r *rig) awaitNames(ctx context.Context, c *route) {
	for _, n := range r.nodes {
		for {
			_, err := n.call(ctx, http.MethodGet, c.path(0), nil)
			if statusOf(err) != http.StatusNotFound {
				break
			}
			err = errors.Join(err, n.signal(syscall.SIGHUP))
			if !backoff.Sleep(ctx, 500*time.Millisecond) {
				r.t.Errorf("node %d did not load the last rename: %v", n.id, err)
				break
			}
		}
	}
}

// paths lists the addresses that a queue has had in the API, the newest first.
func (c *route) paths(index int) (all []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range slices.Backward(c.history) {
		all = append(all, "/api/v1/channels/"+nameAfter(c.Name, n.channel)+"/queues/"+nameAfter(queueName(index), n.queues))
	}
	return slices.Compact(all)
}

func (c *route) path(index int) string { return c.paths(index)[0] }

// post calls the route's first queue. For a node that has an older file, it falls back on the older names.
func (c *route) post(ctx context.Context, n *node, suffix string, body []byte, headers ...string) (answer []byte, err error) {
	for _, path := range c.paths(0) {
		answer, err = n.call(ctx, http.MethodPost, path+suffix, body, headers...)
		// A queue's token is not valid at an address that the node does not know.
		if status := statusOf(err); status != http.StatusNotFound && status != http.StatusUnauthorized {
			break
		}
	}
	return answer, err
}
