package devicestore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/devicestate"
)

var errJournalChanged = errors.New("another try of the message is under way, perhaps on another node")

// journal implements [devices.Journal] for one device.
type journal struct {
	*Store
	queue record.QueueID
}

func (j journal) Read(ctx context.Context, messages []*devices.Message) ([]devices.Entry, error) {
	keys := make([]string, len(messages))
	for i, m := range messages {
		keys[i] = m.IdempotencyKey
	}
	var stored map[string]devicestate.JournalEntry
	err := j.database.Retry(ctx, func() (err error) {
		stored, err = devicestate.ReadJournal(ctx, j.db, keys)
		return err
	})
	entries := make([]devices.Entry, len(messages))
	for i, key := range keys {
		entries[i] = devices.Entry{Version: stored[key].Version, Value: stored[key].Value}
	}
	return entries, err
}

func (j journal) Write(ctx context.Context, messages []*devices.Message, entries []devices.Entry) error {
	rows := make([]devicestate.JournalEntry, len(messages))
	for i, m := range messages {
		id, _ := strconv.ParseInt(m.ID, 10, 64) // 0 for a message that is not stored
		rows[i] = devicestate.JournalEntry{
			Key: m.IdempotencyKey, Message: id,
			Version: entries[i].Version, Replaces: entries[i].Replaces, Value: entries[i].Value,
		}
	}
	var written bool
	err := j.database.Retry(ctx, func() (err error) {
		written, err = devicestate.WriteJournal(ctx, j.db, j.queue, rows, time.Now().Add(j.remember))
		return err
	})
	if err == nil && !written {
		return errJournalChanged
	}
	return err
}
