package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// defaultPage is the LIMIT of a query that has none.
const defaultPage = 500

// A pollQuery is the query of a postgres-poll, cut at its last clauses.
type pollQuery struct {
	tokens tokens
	// page is the whole query, with a LIMIT. ordered ends after its ORDER BY, and unordered before that.
	page, ordered, unordered string
	limit                    int
}

// limitClause matches the tokens of a LIMIT or a FETCH, joined by spaces.
var limitClause = regexp.MustCompile(`^(?:limit (\d+)|fetch (?:first|next) (\d+) rows? only)(?: for |$)`)

func parseQuery(sql string) (pollQuery, error) {
	all := tokenize(sql)
	switch {
	case placeholder.MatchString(sql):
		return pollQuery{}, errors.New("a query takes no {{ }}: write $1 for the cursor")
	case all.index("select", "with") != 0:
		return pollQuery{}, errors.New("it must begin with SELECT or WITH; to delete or mark the rows, set after_store")
	case all.index(";") >= 0:
		return pollQuery{}, errors.New("write one statement")
	case all.changesRows():
		return pollQuery{}, errors.New("the query must not change rows, because they are not stored yet: do that in after_store")
	case all.index("offset") >= 0:
		return pollQuery{}, errors.New("OFFSET would skip rows at each poll: remove it")
	}
	textOf := func(part tokens) string { return sql[:part[len(part)-1].end] }
	ordered := all.before("limit", "fetch", "for")
	q := pollQuery{tokens: all, page: textOf(all), ordered: textOf(ordered), unordered: textOf(ordered.before("order")), limit: defaultPage}
	at := all.index("limit", "fetch")
	if at < 0 {
		q.page += " LIMIT " + strconv.Itoa(defaultPage)
		return q, nil
	}
	q.limit = 0
	if match := limitClause.FindStringSubmatch(strings.Join(all[at:].texts(), " ")); match != nil {
		q.limit, _ = strconv.Atoi(match[1] + match[2]) // out of range, Atoi returns the largest int
	}
	if q.limit == 0 {
		return q, errors.New("write LIMIT with a plain number above 0, such as LIMIT 500")
	}
	return q, nil
}

// changesRows reports whether a query has an INSERT, UPDATE, DELETE or MERGE, alone or in a WITH.
func (all tokens) changesRows() bool {
	for i := 1; i < len(all)-1; i++ {
		begins := all[i-1].text == "(" || all[i-1].text == ")"
		if begins && slices.Contains([]string{"insert", "update", "delete", "merge"}, all[i].text) {
			return true
		}
	}
	return false
}

// cursorProblem says why the query cannot be read by the column cursor, or is empty.
func (q pollQuery) cursorProblem(cursor string) string {
	all := q.tokens
	switch {
	case all.highestParameter() != 1:
		return fmt.Sprintf("the query gets one parameter, the cursor: write WHERE %s > $1", cursor)
	case all.has(">=", "$1"), all.has("$1", "<="):
		return "write > $1 and not >= $1; the source itself takes care of rows with equal values"
	case all.index("for") >= 0, all.has("skip", "locked"):
		return "a query with a cursor must not lock or skip rows: remove FOR UPDATE"
	case all.limitsParameter():
		return "a LIMIT in the subquery that reads $1 could skip rows: move it to the end of the query"
	case !all.isOrderedBy(cursor):
		return fmt.Sprintf("the query must end with ORDER BY %s, ascending and ahead of any other column; otherwise a page could skip rows", cursor)
	}
	return ""
}

// limitsParameter reports whether a subquery has both a LIMIT and $1.
func (all tokens) limitsParameter() bool {
	for i, t := range all {
		if t.depth <= 0 || (t.text != "limit" && t.text != "fetch") {
			continue
		}
		for j := i; j >= 0 && all[j].depth >= t.depth; j-- {
			if all[j].text == "$1" {
				return true
			}
		}
	}
	return false
}

// isOrderedBy reports whether the first key of the ORDER BY can be the column, ascending. The rows are checked too.
func (all tokens) isOrderedBy(column string) bool {
	at := all.index("order")
	if at < 0 || at+2 >= len(all) {
		return false
	}
	first := all[at+2:].before(",", "limit", "fetch")
	key := first.before("asc", "nulls")
	if len(key) == 0 || first.index("desc", "using") >= 0 {
		return false
	}
	last := key[len(key)-1]
	isColumn := strings.EqualFold(last.name(), column) && (len(key) == 1 || key[len(key)-2].text == ".")
	_, err := strconv.Atoi(last.text)
	isPosition := len(key) == 1 && err == nil
	hasAlias := func(alias string) bool {
		return all[:at].has(append(key.texts(), "as", alias)...) || all[:at].has(append(key.texts(), alias)...)
	}
	return isColumn || isPosition || hasAlias(strings.ToLower(column)) || hasAlias(`"`+column+`"`)
}
