package poll

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// LongMemory is how long intake remembers the id of something that a source expects to read again.
const LongMemory = 30 * 24 * time.Hour

// An Item is a row or an item that a poll has found. Its fields are those of a [devices.Message].
type Item struct {
	SourceID    string
	Origin      devices.Origin
	Body        []byte
	Fault       string
	Restricted  bool
	RememberFor time.Duration
	// Stored is set by [Store] once the item is in the queue, as a new message or as a repeat.
	Stored bool
}

// Digest returns a short text that identifies content.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:12])
}

func (i *Item) message() *devices.Message {
	m := new(devices.Message)
	formats.SetText(m, i.Body)
	m.SourceID = i.SourceID
	m.Origin = i.Origin
	m.Fault = i.Fault
	m.Restricted = i.Restricted
	m.RememberFor = i.RememberFor
	return m
}

// Store emits the items, and returns how many are new. An item that the channel refuses for good
// is stored as an errored message, because a cursor cannot leave it at its origin.
func Store(ctx context.Context, emit devices.Emit, items []*Item) (found int, err error) {
	for len(items) > 0 {
		messages := make([]*devices.Message, len(items))
		for i, item := range items {
			messages[i] = item.message()
		}
		var left []*Item
		var refusal error
		hasNewFault := false
		for i, verdict := range emit(ctx, messages...) {
			item := items[i]
			if verdict.Err == nil {
				item.Stored = true
				if !verdict.Duplicate {
					found++
				}
				continue
			}
			left = append(left, item)
			if devices.IsPermanent(verdict.Err) && item.Fault == "" {
				item.refuse(verdict.Err)
				hasNewFault = true
			} else if refusal == nil {
				refusal = verdict.Err
			}
		}
		// The later messages of a refused message's key are refused too, so try them again after it.
		if refusal != nil && !hasNewFault {
			return found, fmt.Errorf("the channel does not take messages now: %w", refusal)
		}
		items = left
	}
	return found, nil
}

// refuse sets the item's fault. It leaves out the text of a device's failure, which may quote the body.
func (i *Item) refuse(err error) {
	if errors.Is(err, devices.ErrTooLarge) {
		i.Body = nil
		i.Fault = err.Error()
		return
	}
	i.Fault = "it failed in the synchronous queue, and cannot go back to its source; the event log has the reason"
}
