package erasure

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/repository"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// withoutRule lists the columns that need no rule, by the reason. Each line is a table and its columns.
var withoutRule = map[string]string{
	"removed with its message, and reported in any other": `
		message key source_id fields meta body
		pending key reason history meta body
		outcome reason history held_key meta body
		piece bytes
		field value`,
	"cleared when the erasure finishes": `
		erasure value spellings others
		erasure_item value`,
	"names and settings from channel files": `
		message source origin
		pending device
		outcome device
		field name
		arrival source
		receipt origin
		probe device
		queue channel name channel_id device_id device_names device_order fields
		channel id layout
		halt channel
		event channel device
		alert name condition told
		notice destination
		device_fault channel device
		device_count channel device
		device_streak channel device
		node channels reload_request refused_reload
		erasure field`,
	"about nodes, users and their connections": `
		node name build connections
		device_fault node_name
		event node
		account name password subject
		sign_in digest
		token name digest
		audit actor token address
		queue paused_by
		paused_key paused_by
		halt halted_by
		wish asked_by
		job cancelled_by
		erasure asked_by`,
	"Sluice's own words, ids and counts": `
		pending doubt
		probe outcome
		halt part
		journal version
		alert id
		event kind
		audit action outcome
		audit_message use
		device_streak kind
		erasure token audit_entry position result obstacle
		erasure_item erased_as`,
}

func TestEveryColumnThatCanHoldTextIsScrubbedOrHasNoMessageContent(t *testing.T) {
	t.Parallel()
	db, err := repository.Open(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	// A type that is not known to be harmless counts as text.
	rows, _ := db.Work.Query(t.Context(), `
		SELECT c.relname || '.' || a.attname FROM pg_class c
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
		JOIN pg_type declared ON declared.oid = a.atttypid
		JOIN pg_type element ON element.oid = CASE WHEN declared.typcategory = 'A' THEN declared.typelem ELSE declared.oid END
		WHERE c.relnamespace = 'sluice'::regnamespace AND c.relkind IN ('r', 'p', 'm')
		  AND element.typcategory NOT IN ('N', 'B', 'D', 'T', 'E', 'V') AND element.typname NOT IN ('uuid', 'xid8')`)
	inSchema, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatal(err)
	}

	var accounted, names []string
	for _, u := range allRules {
		if slices.Contains(names, u.name) {
			t.Errorf("two rules have the name %q", u.name)
		}
		names = append(names, u.name)
		for _, c := range u.columns {
			accounted = append(accounted, u.table+"."+c.name)
		}
	}
	for _, list := range withoutRule {
		for line := range strings.Lines(strings.TrimSpace(list)) {
			words := strings.Fields(line)
			for _, name := range words[1:] {
				accounted = append(accounted, words[0]+"."+name)
			}
		}
	}
	for _, name := range inSchema {
		if !slices.Contains(accounted, name) {
			t.Errorf("an erasure ignores %s: add a rule to rules.go, or list the column in withoutRule if no message's content can reach it", name)
		}
	}
	for _, name := range accounted {
		if !slices.Contains(inSchema, name) {
			t.Errorf("%s is listed, and is no column that can hold text", name)
		}
	}
}

func TestEveryRuleReadsOnlyItsRangeOfBlocks(t *testing.T) {
	t.Parallel()
	db, err := repository.Open(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	conn, err := db.Work.Acquire(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Release()
	for _, u := range allRules {
		if _, err := conn.Exec(t.Context(), `DEALLOCATE ALL; PREPARE rule AS `+u.candidatesSQL()); err != nil {
			t.Fatalf("%s: %v", u.name, err)
		}
		rows, _ := conn.Query(t.Context(), `EXPLAIN EXECUTE rule(1, '{%a%}', '(0,0)', '(512,0)', 'f', false)`, pgx.QueryExecModeSimpleProtocol)
		lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
		plan := strings.Join(lines, "\n")
		if err != nil || !strings.Contains(plan, "Tid Range Scan") || strings.Contains(plan, "Seq Scan") || strings.Contains(plan, "hashed") {
			t.Errorf("%s has this plan (%v):\n%s", u.name, err, plan)
		}
	}
}
