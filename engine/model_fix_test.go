package engine_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// fix replaces some of the errored and shelved messages with edited copies. A few of those get another key.
func (d *modelDriver) fix(q *modelQueue) {
	random := rand.New(rand.NewPCG(d.random.Uint64(), 0))
	var picked []*modelMessage
	d.change(func() {
		for _, m := range q.messages {
			if (m.state == record.Errored || m.state == record.Shelved) && random.IntN(3) > 0 {
				picked = append(picked, m)
			}
		}
	})
	for _, original := range picked {
		var id int64
		// The model has an outcome before the database does.
		enginetest.Eventually(d.t, func() error {
			row := d.rows(q)[original.name]
			id = row.ID
			return unless(row.State == original.state, "%v is %q, want %s", original, row.State, original.state)
		})
		d.fixOne(original, fmt.Sprint(id), random)
	}
}

func (d *modelDriver) fixOne(original *modelMessage, id string, random *rand.Rand) {
	q := original.queue
	draft := operate.Draft{CopyOf: id, Body: []byte(original.name + "f"), Key: new(original.key)}
	if original.replaced {
		if _, err := d.queue(q).Send(d.t.Context(), draft); !errors.Is(err, errs.ErrConflict) {
			d.t.Fatalf("a second fix of %v gave %v", original, err)
		}
		return
	}
	if random.IntN(4) == 0 {
		draft.Key = new(modelPick(random, modelKeys...))
	}
	var fix *modelMessage
	d.change(func() {
		fix = d.x.replace(original, string(draft.Body), *draft.Key, rand.New(rand.NewPCG(d.x.seed, random.Uint64())))
		d.x.note("fix %v as %v", original, fix)
	})
	sent, err := d.queue(q).Send(d.t.Context(), draft)
	d.must(err)
	equal(d.t, "whether the copy replaced its original", sent.Replaced, true)
	d.change(func() {
		if len(fix.sent) == 0 && fix.queuedAt.Equal(modelNever) {
			fix.queuedAt = time.Now()
		}
	})
}

// replace closes a message, and puts a new one in its place.
func (x *model) replace(original *modelMessage, name, key string, outcomes *rand.Rand) *modelMessage {
	q := original.queue
	fix := x.add(q, name, key, outcomes)
	q.messages = slices.Insert(q.messages[:len(q.messages)-1], slices.Index(q.messages, original), fix)
	// The messages behind a held error get no chance to overtake its fix.
	if !original.holds() || key != original.key {
		fix.queuedAt = modelNever
	}
	original.state = record.Shelved
	original.replaced = true
	return fix
}
