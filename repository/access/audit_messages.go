package access

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// blockSize is the number of ids that one row of the table audit_message covers.
const blockSize = 1024

// AuditMessages are [account.AuditMessages] with what is needed to read the rest.
type AuditMessages struct {
	account.AuditMessages
	// HasMessage says that the message that was asked about is among them.
	HasMessage bool
	// lastBlock is the last block whose ids are in Ranges.
	lastBlock int64
}

// FirstAuditMessages returns the messages of the entries for each use, with the ids of at most maxBlocks blocks.
// message may be 0.
func FirstAuditMessages(
	ctx context.Context, db *repository.DB, entries []account.AuditEntry, message int64, maxBlocks int,
) ([]AuditMessages, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT e.at, e.id, u.*, b.* FROM unnest($1::timestamptz[], $2::bigint[]) AS e (at, id),
		LATERAL (
			SELECT use, sum(bit_count(ids))::bigint, bool_or(block = $3::bigint / 1024 AND get_bit(ids, ($3 % 1024)::int) = 1)
			FROM sluice.audit_message WHERE at = e.at AND entry_id = e.id GROUP BY use ORDER BY use) u,
		LATERAL (
			SELECT array_agg(block), array_agg(ids) FROM (
				SELECT block, ids FROM sluice.audit_message WHERE at = e.at AND entry_id = e.id AND use >= u.use AND use <= u.use
				ORDER BY use, block LIMIT $4) first) b`,
		pg.Column(entries, func(e account.AuditEntry) time.Time { return e.At }),
		pg.Column(entries, func(e account.AuditEntry) int64 { return e.ID }), message, maxBlocks)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (m AuditMessages, err error) {
		var blocks []int64
		var bits []pgtype.Bits
		if err := row.Scan(&m.Entry.At, &m.Entry.ID, &m.Use, &m.Count, &m.HasMessage, &blocks, &bits); err != nil {
			return m, err
		}
		for i, block := range blocks {
			m.addBlock(block, bits[i])
		}
		return m, nil
	})
}

// ReadMore appends the ids of up to maxBlocks further blocks to Ranges, and reports whether there were any.
func (m *AuditMessages) ReadMore(ctx context.Context, db *repository.DB, maxBlocks int) (found bool, err error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT block, ids FROM sluice.audit_message WHERE at = $1 AND entry_id = $2 AND use <= $3 AND (use, block) > ($3, $4)
		ORDER BY use, block LIMIT $5`, m.Entry.At, m.Entry.ID, string(m.Use), m.lastBlock, maxBlocks)
	var block int64
	var bits pgtype.Bits
	tag, err := pgx.ForEachRow(rows, []any{&block, &bits}, func() error {
		m.addBlock(block, bits)
		return nil
	})
	return tag.RowsAffected() > 0, err
}

func (m *AuditMessages) addBlock(block int64, bits pgtype.Bits) {
	m.lastBlock = block
	for n := range int64(blockSize) {
		if bits.Bytes[n/8]&(0x80>>(n%8)) == 0 {
			continue
		}
		id := block*blockSize + n
		last := len(m.Ranges) - 1
		if last >= 0 && m.Ranges[last].Last == id-1 {
			m.Ranges[last].Last = id
		} else {
			m.Ranges = append(m.Ranges, account.IDRange{First: id, Last: id})
		}
	}
}
