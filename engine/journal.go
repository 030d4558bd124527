package engine

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/repository"
)

var errJournalChanged = errors.New("another try of the message is under way, perhaps on another node")

// journal implements [devices.Journal] for one device.
type journal struct {
	engine *Engine
	device *device
}

func (j *journal) Read(ctx context.Context, messages []*devices.Message) ([]devices.Entry, error) {
	keys := make([]string, len(messages))
	for i, m := range messages {
		keys[i] = m.IdempotencyKey
	}
	var stored map[string]repository.JournalEntry
	err := j.engine.persist(ctx, func() (err error) {
		stored, err = j.engine.db.ReadJournal(ctx, keys)
		return err
	})
	entries := make([]devices.Entry, len(messages))
	for i, key := range keys {
		entries[i] = devices.Entry{Version: stored[key].Version, Value: stored[key].Value}
	}
	return entries, err
}

func (j *journal) Write(ctx context.Context, messages []*devices.Message, entries []devices.Entry) error {
	rows := make([]repository.JournalEntry, len(messages))
	for i, m := range messages {
		id, _ := strconv.ParseInt(m.ID, 10, 64) // one that is not stored has none
		rows[i] = repository.JournalEntry{Key: m.IdempotencyKey, Message: id, Version: entries[i].Version, Replaces: entries[i].Replaces, Value: entries[i].Value}
	}
	var written bool
	err := j.engine.persist(ctx, func() (err error) {
		written, err = j.engine.db.WriteJournal(ctx, j.queue(), rows, time.Now().Add(j.engine.options.Remember))
		return err
	})
	if err == nil && !written {
		return errJournalChanged
	}
	return err
}

// queue returns the queue that stands before the device.
func (j *journal) queue() (id repository.QueueID) {
	for _, d := range j.device.channel.devices {
		if d == j.device {
			break
		}
		if d.queue != nil {
			id = d.queue.queue.ID
		}
	}
	return id
}
