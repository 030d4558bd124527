//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// record waits for the last deletes and commits, and then gathers what the checker needs.
// It also does so after a time-out, so that the checker can say what is wrong.
func (r *rig) record(faults []Fault) Record {
	ctx, cancel := context.WithTimeout(r.t.Context(), progressTimeout)
	defer cancel()
	record := Record{Faults: faults, Purged: r.soak}
	for _, c := range r.routes {
		r.awaitNames(ctx, c)
		if c.feed == bySQS && !waitUntil(ctx, func() bool { return r.sqs.Depth(r.t, c.queueURL) == 0 }) {
			r.t.Errorf("%s: SQS still has messages", c.Name)
		}
		for index := range c.queues {
			waitUntil(ctx, func() bool {
				counts, err := r.counts(c, index)
				return err == nil && counts["queued"] == 0
			})
			c.Queues = append(c.Queues, r.readQueue(c, index))
		}
	}
	for _, c := range r.routes {
		c.mu.Lock()
		record.Flows = append(record.Flows, c.Flow)
		c.mu.Unlock()
	}
	for _, n := range r.nodes {
		record.Exits = append(record.Exits, n.exits()...)
	}
	return record
}

func (r *rig) counts(c *route, index int) (map[string]int, error) {
	var status struct{ Counts map[string]int }
	answer, err := r.pick().call(r.t.Context(), http.MethodGet, c.path(index), nil)
	if err == nil {
		err = json.Unmarshal(answer, &status)
	}
	return status.Counts, err
}

// queueRowsSQL lists the messages of the queue whose first names are $1 and $2,
// with the first $3 bytes, the length and the digest of each whole body. A message
// with no state, or a state with no message, shows as "broken".
const queueRowsSQL = `
	WITH q AS (SELECT id FROM sluice.queue WHERE channel_id = $1 AND device_id = $2),
	rest AS (SELECT id, string_agg(bytes, '' ORDER BY start) AS bytes FROM sluice.piece WHERE queue_id = (TABLE q) GROUP BY id),
	m AS (
		SELECT id, body || coalesce(rest.bytes, '') AS body, rest.id IS NOT NULL AS in_pieces
		FROM (SELECT id, body FROM sluice.message WHERE queue_id = (TABLE q)) first FULL JOIN rest USING (id)),
	s AS (SELECT id, state, reason FROM ` + pgtest.StatesSQL + ` s WHERE queue_id = (TABLE q))
	SELECT substr(m.body, 1, $3), coalesce(length(m.body), 0), sha256(m.body), coalesce(m.in_pieces, false),
		CASE WHEN m.id IS NULL OR s.id IS NULL THEN 'broken' ELSE s.state END, coalesce(s.reason, '')
	FROM m FULL JOIN s ON s.id = m.id`

// readQueue reads a queue's rows between two readings of its counts that agree.
func (r *rig) readQueue(c *route, index int) (q Queue) {
	ctx := r.t.Context()
	enginetest.Eventually(r.t, func() error {
		before, err := r.counts(c, index)
		if err != nil {
			return err
		}
		q = Queue{
			Name: queueName(index), Copies: make([]uint8, len(c.delivered)), Bodies: make([]Body, len(c.delivered)),
			Errored: map[int32]string{}, Rows: map[string]int{},
		}
		if err := r.connect(ctx, func(conn *pgx.Conn) error {
			var head, digest []byte
			var size int
			var inPieces bool
			var state, reason string
			rows, _ := conn.Query(ctx, queueRowsSQL, c.Name, q.Name, headSize) // the rows report its error
			_, err := pgx.ForEachRow(rows, []any{&head, &size, &digest, &inPieces, &state, &reason}, func() error {
				n := messageNumber(head)
				if n < 0 || n >= len(q.Copies) {
					q.Rows["broken"]++
					return nil
				}
				q.Copies[n] = min(q.Copies[n], 254) + 1
				q.Bodies[n] = newBody(size, digest)
				if inPieces {
					q.InPieces++
				}
				if state == "errored" {
					q.Errored[int32(n)] = reason
				}
				q.Rows[state]++
				return nil
			})
			return err
		}); err != nil {
			return err
		}
		q.Counts, err = r.counts(c, index)
		if err == nil && !maps.Equal(before, q.Counts) {
			err = fmt.Errorf("the counts of %s keep changing", c.path(index))
		}
		return err
	})
	return q
}
