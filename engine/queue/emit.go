package queue

import (
	"context"
	"errors"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

var errBehind = errors.New("an earlier message of its key was not taken")

// A Sender is where emitted messages come from.
type Sender struct {
	// Source is the name under which the messages' source ids are remembered.
	Source string
	// Ahead senders' messages go through the devices ahead of the queue.
	Ahead bool
	// Parent is the stored message that set the sender off, or 0.
	Parent int64
	// Patient senders wait out a full quota, and a cancel in synchronous mode. Others are refused.
	Patient bool
	// Content, unless empty, goes into the idempotency keys of a synchronous queue,
	// for a sender that may correct a failed message and send it under the same source id.
	Content string
}

// An emission is one call of [Queue.Emit].
type emission struct {
	*Queue
	from     Sender
	came     time.Time
	verdicts []devices.Verdict
	// parties are ready to be stored, and places has the position of each among the verdicts.
	parties []party
	places  []int
	// refused has the keys, as the source gave them, of the messages that could not be made ready.
	refused map[string]bool
	// failed has the keys in the queue of the messages that have failed in synchronous mode.
	failed map[string]bool
}

// Emit is a [devices.Emit]. ctx bounds the waiting. In synchronous mode work
// bounds the devices, so that a sender's impatience does not cut a send short.
func (q *Queue) Emit(ctx, work context.Context, from Sender, messages []*devices.Message) []devices.Verdict {
	e := &emission{Queue: q, from: from, came: time.Now(), verdicts: make([]devices.Verdict, len(messages)), refused: map[string]bool{}, failed: map[string]bool{}}
	ctx, usage := q.Budget.IntakeProducts.Open(ctx)
	defer usage.Release()
	for i, m := range messages {
		e.add(ctx, i, m)
		// What the devices ahead of the queue have made is stored before they make much more.
		if !usage.Full() && i < len(messages)-1 {
			continue
		}
		if err := e.flush(ctx, work); err != nil {
			for later := i + 1; later < len(messages); later++ {
				e.verdicts[later].Err = err
			}
			break
		}
		usage.Release()
	}
	return e.verdicts
}

func (e *emission) add(ctx context.Context, place int, m *devices.Message) {
	key := m.Key
	if e.refused[key] {
		e.verdicts[place].Err = errBehind
		return
	}
	if e.from.Ahead && e.Stage.Ahead > 0 || e.Settings.Mode == config.Synchronous {
		// The caller keeps its messages until the end, and must not keep what devices make of them.
		m = new(*m)
		m.SetBody(m.Body())
	}
	p, err := e.prepare(ctx, e.from, m)
	if err != nil {
		e.verdicts[place].Err, e.refused[key] = err, key != ""
	} else if len(p) > 0 {
		e.parties, e.places = append(e.parties, p), append(e.places, place)
	}
}

// flush gives the parties their verdicts. After an error no later message may be stored.
func (e *emission) flush(ctx, work context.Context) (err error) {
	parties, places := e.parties, e.places
	e.parties, e.places = nil, nil
	if e.Settings.Mode == config.Synchronous {
		e.processNow(ctx, work, parties, places)
		return nil
	}
	stored, err := e.storeAll(ctx, e.from, e.came, parties)
	for n, place := range places {
		if n < stored {
			e.verdicts[place] = parties[n][0].verdict
		} else {
			e.verdicts[place].Err = err
		}
	}
	return err
}
