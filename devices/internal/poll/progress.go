package poll

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A State is the stored progress of a polling source. Extra is the part that only one kind of source has.
type State[Extra any] struct {
	// Kind is the kind of source. The state of any other kind counts as empty.
	Kind string `json:"kind"`
	// Origin names what Cursor is a position in. It is empty until the first poll, and after a reset.
	Origin string `json:"origin,omitempty"`
	// Cursor is empty at the start.
	Cursor string `json:"cursor,omitempty"`
	// Round counts the resets after which everything is stored again.
	Round int `json:"round,omitempty"`
	// Finished is when the last complete poll ended. Only a source with cron keeps it up to date.
	Finished time.Time `json:"finished,omitzero"`
	Extra    Extra     `json:"extra,omitzero"`
}

// Decode reads a value of [devices.State].
func Decode[Extra any](kind, value string) State[Extra] {
	var state State[Extra]
	if err := json.Unmarshal([]byte(value), &state); err != nil || state.Kind != kind {
		return State[Extra]{Kind: kind}
	}
	return state
}

// Encode returns the value for [devices.State].
func (s State[Extra]) Encode() string {
	value, _ := json.Marshal(s) // it has only plain data
	return string(value)
}

// Reset returns the state after an operator's reset.
func (s State[Extra]) Reset(reset devices.CursorReset) (State[Extra], error) {
	if strings.Contains(reset.Cursor, redact.Mask) {
		return s, fmt.Errorf("the cursor has %s in place of a secret: write it out", redact.Mask)
	}
	next := State[Extra]{Kind: s.Kind, Cursor: reset.Cursor, Round: s.Round, Finished: s.Finished}
	if reset.Again {
		next.Round++
	}
	return next, nil
}

// CheckOrigin refuses a cursor that is a position in something else. Using it could skip
// messages, and dropping it could repeat them, so an operator must decide.
func (s State[Extra]) CheckOrigin(origin string) error {
	if s.Origin == "" || s.Origin == origin {
		return nil
	}
	return fmt.Errorf("the source has read %s, but now reads %s, so it could skip or repeat messages: reset the cursor, to say where to go on", s.Origin, origin)
}

// MessageOrigin returns the origin of the source's messages, within which their ids are unique.
func (s State[Extra]) MessageOrigin(name string) devices.Origin {
	return devices.Origin{Name: strconv.Itoa(s.Round) + " " + name}
}

// Progress is a [State] that can be saved.
type Progress[Extra any] struct {
	State[Extra]
	store devices.State
	// saved is the value that was loaded or saved last.
	saved string
}

// NewProgress returns the progress of a kind of source. Load it before you use it.
func NewProgress[Extra any](kind string, store devices.State) *Progress[Extra] {
	return &Progress[Extra]{State: State[Extra]{Kind: kind}, store: store}
}

// Load replaces the state with the stored one. It reports whether someone else has changed that.
func (p *Progress[Extra]) Load(ctx context.Context) (changed bool, err error) {
	value, err := p.store.Load(ctx)
	if err != nil {
		return false, err
	}
	changed = value != p.saved
	p.saved = value
	p.State = Decode[Extra](p.Kind, value)
	return changed, nil
}

// Save stores the state, if it has changed. It goes on during a stop, because the messages are already stored.
func (p *Progress[Extra]) Save(ctx context.Context) error {
	value := p.Encode()
	if value == p.saved {
		return nil
	}
	saving, cancel := Finishing(ctx)
	defer cancel()
	if err := p.store.CompareAndSet(saving, p.saved, value); err != nil {
		return err
	}
	p.saved = value
	return nil
}

// Run runs the polls of a source that has this progress, until ctx ends.
// With cron, it stores when each poll has finished, so that a missed one is made up for.
func (p *Progress[Extra]) Run(ctx context.Context, loop *Loop, step Step) error {
	if _, err := p.Load(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	if loop.IsCron() && p.Finished.IsZero() {
		p.Finished = time.Now()
		if err := p.Save(ctx); err != nil {
			return unlessStopped(ctx, err)
		}
	}
	loop.Poll(ctx, p.Finished, func(ctx context.Context, due bool) (Result, error) {
		result, err := step(ctx, due)
		if err != nil || result.More || !loop.IsCron() {
			return result, err
		}
		p.Finished = time.Now()
		return result, p.Save(ctx)
	})
	return nil
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}
