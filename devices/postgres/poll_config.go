package postgres

import (
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
)

const pollType = "postgres-poll"

// PollConfig holds the settings of a postgres-poll source.
type PollConfig struct {
	URL        string         `yaml:"url" required:"true" placeholder:"postgres" doc:"The database, as postgres://USER@HOST:PORT/DATABASE, with options such as ?sslmode=verify-full. It must be a primary. Of several hosts, the source uses the first that is one."`
	Password   devices.Secret `yaml:"password" doc:"The password, in place of one in the URL. It needs no escaping."`
	Query      string         `yaml:"query" required:"true" doc:"A SELECT. Each row becomes a JSON object. With a cursor it has the form WHERE cursor > $1 ORDER BY cursor. Its LIMIT is the size of a page, by default 500."`
	Cursor     string         `yaml:"cursor" doc:"The column that rises with each new or changed row: a number or a timestamp. Leave it out for an outbox."`
	Start      string         `yaml:"start" doc:"The cursor of the first poll, which reads the rows after it. The word now stands for the newest row. By default all rows are read."`
	CursorZone string         `yaml:"cursor_zone" doc:"The time zone of a cursor whose type is timestamp without time zone, such as UTC or Europe/Berlin. The default is UTC if that is the database's zone, and otherwise it is required."`
	ID         string         `yaml:"id" doc:"The column that identifies a row. An outbox needs it. With a cursor the default is the table's primary key, if the query selects that."`
	AfterStore string         `yaml:"after_store" doc:"For an outbox: a statement that removes stored rows from the query's result. $1 is the array of their ids, as in DELETE FROM outbox WHERE id = ANY($1)."`
	poll.Schedule
	Settle  time.Duration `yaml:"settle" doc:"How long a new cursor value must be visible before the source moves to it. It must cover the time between an application choosing a value and beginning its transaction."`
	Timeout time.Duration `yaml:"timeout" doc:"How long the database may take to answer."`
}

// PollKind returns the postgres-poll kind.
func PollKind() devices.Kind {
	kind := devices.SourceKind(pollType, "Makes one message of each new row in a PostgreSQL database, by a cursor or as an outbox.",
		PollConfig{Settle: time.Second, Timeout: 30 * time.Second}, openPoller)
	kind.Decodes = true
	return kind
}

// Describe implements [devices.Describer].
func (c PollConfig) Describe() string { return strings.Join(strings.Fields(c.Query), " ") }

// Validate implements [devices.Validator].
func (c PollConfig) Validate() []devices.Problem {
	problems := slices.Concat(
		problemAt("url", urlProblem(c.URL)),
		c.Problems(),
		devices.Require(c.Timeout > 0, "must be longer than 0", "timeout"),
	)
	query, err := parseQuery(c.Query)
	switch {
	case err != nil:
		return append(problems, problemAt("query", err.Error())...)
	case c.Cursor != "" && c.AfterStore != "":
		return append(problems, problemAt("after_store", "an outbox needs no cursor: keep either cursor or after_store")...)
	case c.Cursor != "":
		return slices.Concat(problems,
			problemAt("query", query.cursorProblem(c.Cursor)),
			devices.Require(c.Start == "" || c.Start == "now" || isCursorText(c.Start), cursorAdvice+", or now", "start"),
			poll.ZoneProblems("cursor_zone", c.CursorZone),
		)
	case c.AfterStore == "":
		return append(problems, devices.Require(false, "set cursor, or for an outbox set id and after_store")...)
	}
	return slices.Concat(problems,
		devices.Require(c.ID != "", "an outbox needs id, the column whose values after_store gets", "after_store"),
		devices.Require(c.Start == "", "an outbox has no cursor to start from: remove this", "start"),
		devices.Require(query.tokens.highestParameter() == 0, "the query of an outbox takes no $1: remove it, or set cursor", "query"),
		problemAt("after_store", afterStoreProblem(c.AfterStore)),
	)
}

func afterStoreProblem(statement string) string {
	all := tokenize(statement)
	switch {
	case all.index(";") >= 0:
		return "write one statement; join several with WITH, or call a function"
	case all.highestParameter() != 1, all.has("=", "$1"), all.has("in", "(", "$1"):
		return "it gets one parameter, the array of the stored ids: write WHERE id = ANY($1)"
	}
	return ""
}
