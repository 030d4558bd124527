package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
)

// A statement that writes may give a different result when it runs again: the
// rows of a DELETE ... RETURNING are gone. So if the message depends on the
// result, the device writes the result and the transaction's id to the journal
// before it commits. If the message is tried again, the device asks the server
// for the status of that transaction. If it committed, the saved result is used
// and the statement does not run.

// transactionIDSQL returns the transaction's id, or null if it has written
// nothing. forcedTransactionIDSQL always assigns an id, because a write to a
// foreign table does not. Both set a time-out that ends the transaction if its
// node loses the connection. Otherwise the next try of the message would wait
// for it.
const (
	transactionIDSQL = `
		SELECT id, CASE WHEN id IS NOT NULL THEN set_config('idle_in_transaction_session_timeout', '2min', true) END
		FROM txid_current_if_assigned() AS id`
	forcedTransactionIDSQL = `SELECT txid_current(), set_config('idle_in_transaction_session_timeout', '2min', true)`
)

// A savedResult is a journal entry: one line of JSON, and then the result.
type savedResult struct {
	Transaction string `json:"transaction"`
	Tag         string `json:"tag"`
	// Params is a digest of the parameters.
	Params []byte `json:"params"`
	result []byte
	// doubtful is true if the server no longer knows the transaction.
	doubtful bool
}

func (s savedResult) encode() []byte {
	head, _ := json.Marshal(s) // text and bytes always encode
	return append(append(head, '\n'), s.result...)
}

// logUse records in the message's history that the saved result is used.
func (s savedResult) logUse(m *devices.Message) {
	if s.doubtful {
		m.Log(slog.LevelWarn, "the server no longer knows whether an earlier try has committed; its result is used, so that no row is lost")
		return
	}
	m.Log(slog.LevelInfo, "an earlier try has committed, so its result is used and the statement does not run again")
}

func decodeSaved(value []byte) (s savedResult, err error) {
	head, result, _ := bytes.Cut(value, []byte("\n"))
	err = json.Unmarshal(head, &s)
	if len(result) > 0 {
		s.result = result
	}
	return s, err
}

func digest(params [][]byte) []byte {
	hash := sha256.New()
	for _, param := range params {
		fmt.Fprintf(hash, "%t %d:", param == nil, len(param))
		hash.Write(param)
	}
	return hash.Sum(nil)
}

// save writes the jobs' results to the journal.
func (d *database) save(ctx context.Context, jobs []*job, transaction string) error {
	messages := make([]*devices.Message, len(jobs))
	entries := make([]devices.Entry, len(jobs))
	version := rand.Text()
	for i, j := range jobs {
		saved := savedResult{Transaction: transaction, Tag: j.answer.exchange.Status, Params: digest(j.params), result: j.answer.result}
		messages[i] = j.message
		entries[i] = devices.Entry{Version: version, Replaces: j.version, Value: saved.encode()}
	}
	if err := d.journal.Write(ctx, messages, entries); err != nil {
		return fmt.Errorf("the result could not be saved, so the statement was rolled back: %w", err)
	}
	for _, j := range jobs {
		j.version = version
	}
	return nil
}

// loadSaved reads the journal for the jobs, and sets saved in those whose
// statement has committed.
func (d *database) loadSaved(ctx context.Context, jobs []*job) error {
	if d.journal == nil {
		return nil
	}
	messages := make([]*devices.Message, len(jobs))
	for i, j := range jobs {
		messages[i] = j.message
	}
	entries, err := d.journal.Read(ctx, messages)
	if err != nil {
		return err
	}
	statuses := map[string]string{}
	for i, j := range jobs {
		j.version = entries[i].Version
		if j.version == "" {
			continue
		}
		if err := budget.Reserve(ctx, devices.Size(len(entries[i].Value))); err != nil {
			return err
		}
		saved, err := decodeSaved(entries[i].Value)
		if err != nil {
			return fmt.Errorf("the saved result of an earlier try cannot be read: %w", err)
		}
		// After a failure in a synchronous queue, a caller can send other data under the same id.
		if d.synchronous && !bytes.Equal(saved.Params, digest(j.params)) {
			continue
		}
		status, known := statuses[saved.Transaction]
		if !known {
			status, err = d.status(ctx, saved.Transaction)
			if err != nil {
				return err
			}
			statuses[saved.Transaction] = status
		}
		switch status {
		case "aborted":
			continue
		case "in progress":
			return fmt.Errorf("the transaction %s of an earlier try has not ended yet", saved.Transaction)
		}
		saved.doubtful = status != "committed"
		j.saved = &saved
	}
	return nil
}

// status returns "committed", "aborted" or "in progress". It returns "" if the
// transaction is too old.
func (d *database) status(ctx context.Context, transaction string) (string, error) {
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return "", setupError{err}
	}
	defer pooled.Release()
	reply := pooled.Conn().PgConn().ExecParams(ctx, `SELECT txid_status($1)`, [][]byte{[]byte(transaction)}, nil, nil, nil).Read()
	refusal, refused := errors.AsType[*pgconn.PgError](reply.Err)
	switch {
	case refused && refusal.Code == "22023":
		// The id is in the future: a failover or a restore has lost the transaction.
		return "aborted", nil
	case reply.Err != nil:
		return "", setupError{reply.Err}
	}
	return string(reply.Rows[0][0]), nil
}
