package query

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// The variables that only a program about a reply has.
const (
	statusVariable  = "$status"
	headersVariable = "$headers"
)

// CursorVariable is the variable that only a program of a polling source has.
const CursorVariable = "$cursor"

// extraVariables are those that a language has besides the message's.
var extraVariables = map[string][]string{
	languageReplyJQ: {statusVariable, headersVariable},
	languagePollJQ:  {CursorVariable, statusVariable, headersVariable},
}

// replyEntry is the prefix of the metadata entries that carry the reply variables, so that they also reach a worker.
const replyEntry = "\x00reply"

// Reply returns the input for programs that were compiled with [Source.OnReply]: a copy
// of m with the reply as its body. The names in headers are in lower case.
func Reply(m *devices.Message, status devices.Value, headers map[string]string, body []byte) *devices.Message {
	encoded, _ := json.Marshal(headers) // strings always encode
	reply := *m
	reply.SetBody(body)
	reply.Meta = formats.WithoutCharset(m.Meta, 3)
	reply.Meta[replyEntry+statusVariable] = status
	reply.Meta[replyEntry+headersVariable] = devices.JSON(string(encoded))
	formats.SetCharset(&reply, formats.CharsetOfContentType(headers["content-type"]))
	return &reply
}

// PollInput returns the input for programs that were compiled with [Source.OnPoll], before there is a reply.
// [Reply] keeps its cursor. The zero cursor is null.
func PollInput(cursor devices.Value) *devices.Message {
	null := devices.JSON("null")
	m := Reply(devices.NewMessage(nil), null, nil, nil)
	m.Meta[replyEntry+CursorVariable] = cmp.Or(cursor, null)
	return m
}

// Reads reports whether a compiled program or template mentions a variable, such as $headers.
func Reads(compiled any, variable string) bool {
	switch compiled := compiled.(type) {
	case *expression:
		return slices.Contains(compiled.variables, variable)
	case *template:
		return slices.ContainsFunc(compiled.placeholders, func(e *expression) bool { return Reads(e, variable) })
	case interface{ Unwrap() devices.Expression }:
		return Reads(compiled.Unwrap(), variable)
	}
	return false
}

// UsesXPath reports whether a compiled program or template calls xpath.
func UsesXPath(compiled any) bool {
	switch compiled := compiled.(type) {
	case *expression:
		return slices.ContainsFunc(compiled.functions, func(f formats.Function) bool { return f.Name == "xpath" })
	case *template:
		return slices.ContainsFunc(compiled.placeholders, func(e *expression) bool { return UsesXPath(e) })
	}
	return false
}

func isReplyVariable(name string) bool { return slices.Contains(extraVariables[languagePollJQ], name) }

// isEmptyReply reports whether m is a reply without a body. jq reads that as null,
// so that .ok is not an error after a 204.
func isEmptyReply(m *devices.Message) bool {
	_, isReply := m.Meta[replyEntry+statusVariable]
	return isReply && len(m.Body()) == 0
}

// lowerHeaderNames converts the constant names that a program looks up in $headers to lower case.
// The keys of $headers are in lower case, so $headers.Location would otherwise silently give null.
func lowerHeaderNames(found programSummary) {
	for _, t := range found.terms {
		if isHeaders(t) && len(t.SuffixList) > 0 {
			lowerKey(t.SuffixList[0].Index)
		}
	}
	for _, pipe := range found.pipes {
		if isHeaders(pipe.Left.Term) && len(pipe.Left.Term.SuffixList) == 0 {
			lowerLookups(pipe.Right)
		}
	}
}

func isHeaders(t *gojq.Term) bool {
	return t != nil && t.Type == gojq.TermTypeFunc && t.Func.Name == headersVariable
}

// lowerLookups rewrites .Name, .["Name"] and has("Name") where they read the query's own input.
func lowerLookups(q *gojq.Query) {
	switch t := q.Term; {
	case t == nil && q.Left != nil:
		lowerLookups(q.Left)
		if q.Op != gojq.OpPipe {
			lowerLookups(q.Right)
		}
	case t == nil:
	case t.Type == gojq.TermTypeIndex:
		lowerKey(t.Index)
	case t.Type == gojq.TermTypeFunc && t.Func.Name == "has" && len(t.Func.Args) == 1:
		if name, ok := constantString(t.Func.Args[0]); ok {
			t.Func.Args[0].Term.Str = &gojq.String{Str: strings.ToLower(name)}
		}
	}
}

func lowerKey(index *gojq.Index) {
	if name, ok := constantKey(index); ok {
		*index = gojq.Index{Str: &gojq.String{Str: strings.ToLower(name)}}
	}
}
