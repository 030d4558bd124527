package erasure

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// maxSpellings limits the ways of writing a value that an erasure looks for, apart from letter case.
const maxSpellings = 20

// A Request is a [record.ErasureRequest] with its value in the form that is compared.
type Request struct {
	record.ErasureRequest
	// folded is the value as searches compare it. spellings are other forms of it that were typed or stored, such as ß for ss.
	folded    string
	spellings []string
	// others are the names in Sluice and the other values of the field that contain the value. See others.go.
	others []string
}

// NewRequest prepares a request.
func NewRequest(ctx context.Context, db *repository.DB, asked record.ErasureRequest) (Request, error) {
	r := Request{ErasureRequest: asked}
	err := db.Console.QueryRow(ctx, `SELECT sluice.fold($1)`, record.IndexText(asked.Value)).Scan(&r.folded)
	if err != nil {
		return r, err
	}
	r.addSpelling(record.ValidText(asked.Value))
	r.others, err = namesWith(ctx, db.Console, r.folded)
	return r, err
}

// IsBlank reports whether the value has nothing but spaces and invisible marks.
func (r Request) IsBlank() bool { return r.folded == "" }

func (r *Request) addSpelling(value string) {
	value = strings.TrimSpace(value)
	isSame := func(other string) bool { return strings.EqualFold(value, other) }
	if !isSame(r.folded) && !slices.ContainsFunc(r.spellings, isSame) && len(r.spellings) < maxSpellings {
		r.spellings = append(r.spellings, value)
	}
}

func (r Request) newMatcher() mention.Matcher {
	m := mention.New(r.Field, r.folded, r.spellings...).Except(r.others...)
	if len(r.others) >= maxOthers {
		// Not all others are known, so the value must be treated as a name of something else.
		return m.Except(r.folded)
	}
	return m
}

// An address says where a message is stored.
type address struct {
	Queue record.QueueID `json:"queue"`
	ID    int64          `json:"id"`
}

// A match is a message that has the value in the field. value is spelled as the message has it.
type match struct {
	address
	value string
}

// lookUp returns the next matches after an address, by queue and id.
func lookUp(ctx context.Context, from pg.Querier, r Request, after address, limit int) ([]match, error) {
	rows, _ := from.Query(ctx, `
		SELECT q.id, f.message_id, f.value FROM sluice.queue q, LATERAL (
			SELECT message_id, value FROM sluice.field
			WHERE sluice.fold(value) = sluice.fold($2) AND queue_id = q.id AND name = $1
			  AND message_id > CASE WHEN q.id = $3 THEN $4::bigint ELSE 0 END
			ORDER BY message_id LIMIT $5) f
		WHERE q.id >= $3 ORDER BY q.id, f.message_id LIMIT $5`, record.ValidText(r.Field), r.folded, int32(after.Queue), after.ID, limit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (m match, err error) {
		err = row.Scan(&m.Queue, &m.ID, &m.value)
		return m, err
	})
}
