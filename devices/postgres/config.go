// Package postgres is the device that runs a statement on the user's PostgreSQL database.
package postgres

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/into"
)

// Config is the settings of a postgres device.
type Config struct {
	URL       string               `yaml:"url" required:"true" doc:"The database, as postgres://USER@HOST:PORT/DATABASE, with options such as ?sslmode=verify-full."`
	Password  devices.Secret       `yaml:"password" doc:"The password, in place of one in the URL. It needs no escaping."`
	Statement string               `yaml:"statement" required:"true" doc:"One SQL statement, with $1, $2 and so on for its parameters."`
	Params    []devices.Expression `yaml:"params" doc:"A jq program for each parameter, in order."`
	Into      into.Target          `yaml:"into" doc:"Where the result goes: body, body.NAME or meta.NAME. Without it the message passes unchanged."`
	Rows      string               `yaml:"rows" enum:"one,all" doc:"Whether the result is one row as an object, or all rows as an array."`
	NoRow     string               `yaml:"no_row" enum:"pass,filter,fail" doc:"What becomes of a message whose statement finds or changes no row. By default it fails if into wants one row, and passes otherwise."`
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
func (c Config) Validate() (problems []devices.Problem) {
	report := func(key, text string) {
		if text != "" {
			problems = append(problems, devices.Problem{Key: []string{key}, Text: text})
		}
	}
	report("url", urlProblem(c.URL))
	report(c.statementProblem())
	problems = append(problems, c.Into.Problems()...)
	if c.Into == "" && c.Rows == "all" {
		report("rows", "the rows have nowhere to go: set into")
	}
	if c.MaxResult <= 0 {
		report("max_result", "must be more than 0")
	}
	return problems
}

// urlProblem never quotes the URL. An @ out of place means a password that
// is not escaped, part of which would be shown as the host or the database.
func urlProblem(text string) string {
	const advice = "write it as postgres://USER@HOST:PORT/DATABASE, with special characters percent-encoded; a password is easier to give as password"
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "postgres" && address.Scheme != "postgresql" || address.Opaque != "" {
		return advice
	}
	options, err := url.ParseQuery(address.RawQuery)
	if ats := strings.Count(text, "@"); err != nil || ats > 1 || ats == 1 && address.User == nil {
		return advice
	}
	modes := []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}
	if options.Has("sslmode") && !slices.Contains(modes, options.Get("sslmode")) {
		return "sslmode is one of " + strings.Join(modes, ", ")
	}
	return ""
}

var (
	// inert matches strings, quoted names and comments.
	inert = regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/`)
	// intricate matches the quoting that inert does not know, and leaves to the server.
	intricate   = regexp.MustCompile(`(?s)\\|\$[A-Za-z_]*\$|/\*[^*]*/\*`)
	placeholder = regexp.MustCompile(`\{\{\s*[.$]\D`)
	verb        = regexp.MustCompile(`(?i)^[\s(]*(select|insert|update|delete|merge|with|values|call)\b`)
	parameter   = regexp.MustCompile(`\B\$(\d+)`)
)

// code returns the statement without its strings, quoted names and comments.
func (c Config) code() string { return inert.ReplaceAllString(c.Statement, " ") }

func (c Config) statementProblem() (key, text string) {
	code := c.code()
	switch {
	case placeholder.MatchString(c.Statement):
		return "statement", "a statement takes no {{ }}: write $1 there, and put the jq in params"
	case !verb.MatchString(code):
		return "statement", "it must begin with SELECT, INSERT, UPDATE, DELETE, MERGE, WITH, VALUES or CALL"
	case intricate.MatchString(c.Statement):
		return "", ""
	case strings.Contains(strings.TrimRight(code, "; \t\r\n"), ";"):
		return "statement", "write one statement; join several with WITH, or call a function"
	}
	highest := 0
	for _, match := range parameter.FindAllStringSubmatch(code, -1) {
		n, _ := strconv.Atoi(match[1]) // out of range it is the largest
		highest = max(highest, n)
	}
	if highest != len(c.Params) {
		return "params", miscount(highest, len(c.Params))
	}
	return "", ""
}

func miscount(wanted, given int) string {
	return fmt.Sprintf("the statement's parameters ($1, $2, …) number %d, but params has %d", wanted, given)
}
