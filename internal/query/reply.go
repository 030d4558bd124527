package query

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
)

// The variables that only a program about a reply has.
const (
	statusVariable  = "$status"
	headersVariable = "$headers"
)

// replyEntry and a variable's name make the entry of metadata that carries its value, also to a worker.
const replyEntry = "\x00reply"

// Reply returns the input for programs that were compiled with [Source.OnReply]: a copy
// of m with the reply as its body. The names in headers are in lower case.
func Reply(m *devices.Message, status int, headers map[string]string, body []byte) *devices.Message {
	encoded, _ := json.Marshal(headers) // strings always encode
	reply := *m
	reply.SetBody(body)
	reply.Meta = make(devices.Metadata, len(m.Meta)+2)
	maps.Copy(reply.Meta, m.Meta)
	reply.Meta[replyEntry+statusVariable] = devices.Number(strconv.Itoa(status))
	reply.Meta[replyEntry+headersVariable] = devices.JSON(string(encoded))
	return &reply
}

// ReadsHeaders reports whether a compiled program or template mentions $headers.
func ReadsHeaders(compiled any) bool {
	switch compiled := compiled.(type) {
	case *expression:
		return slices.Contains(compiled.variables, headersVariable)
	case *template:
		return slices.ContainsFunc(compiled.placeholders, func(e *expression) bool { return ReadsHeaders(e) })
	}
	return false
}

func isReplyVariable(name string) bool { return name == statusVariable || name == headersVariable }

// isEmptyReply reports whether m is a reply without a body. jq reads that as null, so that .ok is no error after a 204.
func isEmptyReply(m *devices.Message) bool {
	_, isReply := m.Meta[replyEntry+statusVariable]
	return isReply && len(m.Body()) == 0
}

// lowerHeaderNames rewrites $headers.Location and $headers["Location"], which would silently give null.
func lowerHeaderNames(terms []*gojq.Term) {
	for _, t := range terms {
		if t.Type != gojq.TermTypeFunc || t.Func.Name != headersVariable || len(t.SuffixList) == 0 {
			continue
		}
		if name, ok := constantKey(t.SuffixList[0].Index); ok {
			t.SuffixList[0].Index = &gojq.Index{Str: &gojq.String{Str: strings.ToLower(name)}}
		}
	}
}
