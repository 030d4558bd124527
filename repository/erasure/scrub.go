package erasure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/internal/mention"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// stepBlocks is how many blocks of a table one step reads. That is 4 MB. Tables are read by block, because not all have a key.
const stepBlocks = 512

// A candidate is a row that may mention the value.
type candidate struct {
	place                           pgtype.TID
	version                         string
	queue                           record.QueueID
	belongs, always, shared, needed bool
	// values has the rule's columns.
	values [][]byte
}

// scrubNext applies the current rule to the next blocks of its table. After the last of the rules, it begins the phase next.
func (r *run) scrubNext(ctx context.Context, rules []rule, next phase) error {
	// The rule is unknown at the start of the phase, and if an upgrade has removed it. Both begin with the first rule.
	index := slices.IndexFunc(rules, func(candidate rule) bool { return candidate.name == r.at.Rule })
	if index < 0 {
		index = 0
		r.at.Rule = rules[0].name
		r.at.Block = 0
	}
	current := rules[index]
	candidates, err := r.readCandidates(ctx, current)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	for _, c := range candidates {
		r.addScrub(&batch, current, c)
	}
	if err := r.tx.SendBatch(ctx, &batch).Close(); err != nil {
		return repository.TranslateError(err)
	}

	more, err := r.passBlocks(ctx, current.table)
	switch {
	case err != nil || more:
		return err
	case index+1 < len(rules):
		r.at.Rule = rules[index+1].name
		r.at.Block = 0
	default:
		r.begin(next)
	}
	return nil
}

// isAmbiguousKey reports whether a key or an id can have the value by chance.
func (r *run) isAmbiguousKey() bool { return r.matcher.IsAmbiguous() || r.matcher.IsNumber() }

// nextBlocks returns the range of addresses that this step reads in a table.
func (r *run) nextBlocks() (from, to pgtype.TID) {
	return pgtype.TID{BlockNumber: uint32(r.at.Block), Valid: true}, pgtype.TID{BlockNumber: uint32(r.at.Block + stepBlocks), Valid: true}
}

// passBlocks moves the position behind that range, and reports whether the table has more blocks.
func (r *run) passBlocks(ctx context.Context, table string) (more bool, err error) {
	r.at.Block += stepBlocks
	err = r.tx.QueryRow(ctx, `SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::int > $2`,
		"sluice."+table, r.at.Block).Scan(&more)
	return more, err
}

func (r *run) readCandidates(ctx context.Context, current rule) ([]candidate, error) {
	from, to := r.nextBlocks()
	rows, _ := r.tx.Query(ctx, current.candidatesSQL(),
		r.id, r.matcher.LikePatterns(), from, to, r.folded, r.isAmbiguousKey())
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c candidate, err error) {
		err = row.Scan(&c.place, &c.version, &c.queue, &c.belongs, &c.always, &c.shared, &c.needed, &c.values)
		return c, err
	})
}

// candidatesSQL gives the [candidate] rows from the address $3 up to $4.
func (u rule) candidatesSQL() string {
	always := cmp.Or(u.always, "false")
	shared := cmp.Or(u.shared, "false")
	reasons := append(pg.Column(u.columns, column.mayMentionSQL), always, shared)
	return `
		SELECT t.ctid, t.xmin::text, ` + cmp.Or(u.wakes, "0") + `, ` + cmp.Or(u.belongs, "false") + `, ` + always + `, ` + shared + `,
		       ` + cmp.Or(u.needed, "false") + `, ARRAY[` + strings.Join(pg.Column(u.columns, column.bytesSQL), ", ") + `]::bytea[]
		FROM sluice.` + u.table + ` t, (SELECT $1::bigint, $2::text[], $5::text AS value, $6::bool AS ambiguous) e
		WHERE t.ctid >= $3 AND t.ctid < $4 AND CASE WHEN ` + strings.Join(reasons, " OR ") + ` THEN ` + cmp.Or(u.only, "true") + ` END`
}

// bytesSQL gives the column of the row t as bytes. Each element of an array is on a line of its own, after the label.
func (c column) bytesSQL() string {
	switch c.sqlType {
	case "bytea":
		return `t.` + c.name
	case "text[]":
		return `convert_to(array_to_string(t.` + c.name + `, E'\n` + c.label + `='), 'UTF8')`
	}
	return `convert_to(t.` + c.name + `::text, 'UTF8')`
}

func (c column) mayMentionSQL() string {
	switch {
	case c.layout != nil && c.layout.Base64 != nil:
		return "true"
	case c.sqlType == "bytea":
		return likeSQL(`encode(t.` + c.name + `, 'escape')`)
	}
	return likeSQL(`t.` + c.name + `::text`)
}

func (c column) scrub(m mention.Matcher, text string) string {
	if c.layout != nil {
		return m.ReplaceInJSON(*c.layout, text)
	}
	return m.Replace(c.label, text)
}

// scrub returns the rule's columns without the value, and whether that has changed any.
func (u rule) scrub(m mention.Matcher, values [][]byte) (scrubbed [][]byte, changed bool) {
	for i, col := range u.columns {
		text := col.scrub(m, string(values[i]))
		changed = changed || text != string(values[i])
		scrubbed = append(scrubbed, []byte(text))
	}
	return scrubbed, changed
}

// addScrub applies a rule to one row if that is the person's or mentions the value, or else reports the row if it may.
func (r *run) addScrub(batch *pgx.Batch, u rule, c candidate) {
	matcher := r.matcher
	if c.belongs {
		matcher = matcher.Anywhere()
	}
	scrubbed, mentions := u.scrub(matcher, c.values)
	// A mention alone does not show that a whole row is the person's.
	mayChange := u.action != deleteRow || c.belongs || (u.byAddress && matcher.IsAddress())
	remaining := c.values
	switch {
	case c.needed && (mentions || c.always):
		increment(&r.result.Kept, u.name)
		return
	case c.always, mentions && mayChange:
		increment(&r.result.Scrubbed, u.name)
		u.addChange(batch, c, scrubbed)
		if u.action != replaceValue {
			return
		}
		remaining = scrubbed
	case c.shared:
		r.result.SharedIDs++
	}
	_, mayMention := u.scrub(r.matcher.Possible(), remaining)
	if mayMention && u.action != onlyWake && !r.matcher.IsShort() {
		increment(&r.result.Doubtful, u.name)
	}
}

// addChange adds the statements of the rule's action. They fail with [repository.ErrStale] if the row has changed since it was read.
func (u rule) addChange(batch *pgx.Batch, c candidate, scrubbed [][]byte) {
	args := []any{c.place, c.version}
	var assignments []string
	for i, col := range u.columns {
		text := string(scrubbed[i])
		if u.action == replaceText {
			text = mention.Placeholder
		}
		args = append(args, text)
		assignments = append(assignments, fmt.Sprintf("%s = $%d::text::%s", col.name, len(args), cmp.Or(col.sqlType, "text")))
	}
	change := func(statement string, args []any) {
		batch.Queue(`WITH changed AS (`+statement+` WHERE ctid = $1 AND xmin::text = $2 RETURNING 1)
			SELECT `+fragment.RefuseStaleSQL+` WHERE NOT EXISTS (SELECT FROM changed)`, args...)
	}
	switch u.action {
	case replaceValue, replaceText:
		change(`UPDATE sluice.`+u.table+` SET `+strings.Join(assignments, ", "), args)
	case deleteRow:
		change(`DELETE FROM sluice.`+u.table, args[:2])
	case clearColumn:
		change(`UPDATE sluice.`+u.table+` SET `+u.columns[0].name+` = NULL`, args[:2])
	case onlyWake:
	}
	if c.queue != 0 {
		batch.Queue(rereadAllSQL, int32(c.queue))
	}
}
