package postgres

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/into"
)

// Config holds the settings of a postgres device.
type Config struct {
	URL       string               `yaml:"url" required:"true" placeholder:"postgres" doc:"The database, as postgres://USER@HOST:PORT/DATABASE, with options such as ?sslmode=verify-full. pool_max_conns defaults to one for each core, and at least 4. Of several hosts, a write uses the first that takes writes, unless target_session_attrs is set."`
	Password  devices.Secret       `yaml:"password" doc:"The password, in place of one in the URL. It needs no escaping."`
	Statement string               `yaml:"statement" required:"true" doc:"One SQL statement, with $1, $2 and so on for its parameters. The connection and the SQL are checked at start."`
	Params    []devices.Expression `yaml:"params" doc:"A jq program for each parameter, in order. Values are sent as text, apart from the SQL, and numbers keep their digits. Null or no result is NULL, and an object or array is JSON."`
	Into      into.Target          `yaml:"into" doc:"Where the result goes: body, body.NAME or meta.NAME. Without it the message passes unchanged. body.NAME needs a body that is a JSON object, and keeps its other bytes."`
	Rows      string               `yaml:"rows" enum:"one,all" doc:"Whether the result is one row as an object, or all rows as an array. Numbers, booleans and JSON keep their types, and a timestamptz is RFC 3339 in UTC. Other types are text, so wrap an SQL array in to_jsonb."`
	NoRow     string               `yaml:"no_row" enum:"pass,filter,fail" doc:"What happens if the statement finds or changes no row. The default is fail if into wants one row, and otherwise pass. pass gives null, or [] with rows: all, and fail obeys retry."`
	MaxResult devices.Size         `yaml:"max_result" doc:"The largest result for one message, as JSON."`
}

// Kind returns the postgres kind.
func Kind() devices.Kind {
	return devices.DestinationKind("postgres", "Runs a statement on a PostgreSQL database, to write the message or to look something up for it.",
		Config{Rows: "one", MaxResult: devices.MB}, open)
}

// Describe implements [devices.Describer].
func (c Config) Describe() string { return strings.Join(strings.Fields(c.Statement), " ") }

// Validate implements [devices.Validator].
func (c Config) Validate() []devices.Problem {
	return slices.Concat(
		problemAt("url", urlProblem(c.URL)),
		problemAt(c.statementProblem()),
		c.Into.Problems(),
		devices.Require(c.Into != "" || c.Rows != "all", "the rows have nowhere to go: set into", "rows"),
		devices.Require(c.MaxResult > 0, "must be more than 0", "max_result"),
	)
}

// problemAt returns no problem if text is empty.
func problemAt(key, text string) []devices.Problem { return devices.Require(text == "", text, key) }

// urlProblem checks the URL, and never quotes it. A misplaced @ means that a
// password is not escaped. Part of that password would later be shown as the
// host or the database.
func urlProblem(text string) string {
	const advice = "write it as postgres://USER@HOST:PORT/DATABASE, with special characters percent-encoded; a password is easier to give as password"
	address, err := url.Parse(text)
	if err != nil || address.Opaque != "" {
		return advice
	}
	if address.Scheme != "postgres" && address.Scheme != "postgresql" {
		return advice
	}
	options, err := url.ParseQuery(address.RawQuery)
	ats := strings.Count(text, "@")
	misplacedAt := ats > 1 || (ats == 1 && address.User == nil)
	if err != nil || misplacedAt {
		return advice
	}
	modes := []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}
	if options.Has("sslmode") && !slices.Contains(modes, options.Get("sslmode")) {
		return "sslmode is one of " + strings.Join(modes, ", ")
	}
	return ""
}

var (
	// quotedOrComment matches strings, quoted names and comments.
	quotedOrComment = regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/`)
	// complexQuoting matches quoting that quotedOrComment does not understand.
	// The server checks such a statement.
	complexQuoting = regexp.MustCompile(`(?s)\\|\$[A-Za-z_]*\$|/\*[^*]*/\*`)
	placeholder    = regexp.MustCompile(`\{\{\s*[.$]\D`)
	verb           = regexp.MustCompile(`(?i)^[\s(]*(select|insert|update|delete|merge|with|values|call)\b`)
	parameter      = regexp.MustCompile(`\B\$(\d+)`)
)

// code returns the statement without its strings, quoted names and comments.
func (c Config) code() string { return quotedOrComment.ReplaceAllString(c.Statement, " ") }

func (c Config) statementProblem() (key, text string) {
	code := c.code()
	switch {
	case placeholder.MatchString(c.Statement):
		return "statement", "a statement takes no {{ }}: write $1 there, and put the jq in params"
	case !verb.MatchString(code):
		return "statement", "it must begin with SELECT, INSERT, UPDATE, DELETE, MERGE, WITH, VALUES or CALL"
	case complexQuoting.MatchString(c.Statement):
		return "", ""
	case strings.Contains(strings.TrimRight(code, "; \t\r\n"), ";"):
		return "statement", "write one statement; join several with WITH, or call a function"
	}
	highest := 0
	for _, match := range parameter.FindAllStringSubmatch(code, -1) {
		n, _ := strconv.Atoi(match[1]) // out of range, Atoi returns the largest int
		highest = max(highest, n)
	}
	if highest != len(c.Params) {
		return "params", paramCountMismatch(highest, len(c.Params))
	}
	return "", ""
}

func paramCountMismatch(wanted, given int) string {
	return fmt.Sprintf("the number of parameters ($1, $2, …) in the statement is %d, but params has %d", wanted, given)
}
