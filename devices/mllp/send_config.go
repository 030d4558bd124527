package mllp

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/into"
	"github.com/sluice-engine/sluice/devices/internal/onreply"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/network/listen"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// SendConfig holds the settings of an mllp-send device.
type SendConfig struct {
	Address   string        `yaml:"address" required:"true" placeholder:"address" doc:"The partner's HOST:PORT. Each lane keeps one connection."`
	TLS       *httpcall.TLS `yaml:"tls" doc:"Uses TLS. Write {} for the system's authorities. The files are read again when they change."`
	Charset   string        `yaml:"charset" doc:"The charset to send the text in, which MSH-18 then names. A character that it lacks errors the message. By default it is the one that MSH-18 names, or else the bytes stay as they are."`
	Ack       string        `yaml:"ack" enum:"always,requested" doc:"With always, every message needs an acknowledgement. With requested, one whose MSH-15 and MSH-16 ask for none, or that is an ACK, passes without proof that it arrived."`
	OnReply   []Rule        `yaml:"on_reply" doc:"Rules that say what an acknowledgement means. The first rule whose status and when both match decides."`
	Into      into.Target   `yaml:"into" doc:"Where the reply goes: body or meta.NAME. Its MSA-1 becomes the metadata mllp_status."`
	PassReply bool          `yaml:"pass_reply" doc:"The same as into: body."`
}

// A Rule says what an acknowledgement means.
type Rule struct {
	Status []string           `yaml:"status" single:"true" doc:"A code of MSA-1, such as AE. Without it the rule is for AA and CA."`
	When   devices.Expression `yaml:"when" jq:"reply" doc:"A condition on the reply, which hl7() reads. If it fails, later rules are skipped: AA and CA error the message, and any other code has its usual outcome."`
	Then   string             `yaml:"then" required:"true" enum:"pass,filter,retry,wait,error" doc:"What happens to the message. retry errors it after 3 tries, or those of the retry setting. wait retries without limit, as in an outage."`
	Reason devices.Template   `yaml:"reason" jq:"reply" doc:"The reason to record. Its placeholders read the reply. If it fails or is empty, the code, MSA-3 and ERR are recorded."`
	Value  devices.Expression `yaml:"value" jq:"reply" doc:"With pass, what to keep in place of the reply."`
}

// SendKind returns the mllp-send kind.
func SendKind() devices.Kind {
	const summary = "Sends each HL7 v2 message over MLLP, and waits for its acknowledgement."
	return devices.DestinationKind("mllp-send", summary, SendConfig{Ack: ackAlways}, openSender)
}

// Describe implements [devices.Describer].
func (c SendConfig) Describe() string { return describeAddress(c.Address, c.TLS != nil) }

// Validate implements [devices.Validator].
func (c SendConfig) Validate() []devices.Problem {
	host, _, _ := net.SplitHostPort(c.Address)
	_, err := listen.Canonical(c.Address)
	_, isField := c.Into.Field()
	problems := slices.Concat(
		devices.Require(err == nil && host != "" && !strings.ContainsAny(host, "/ "), "write HOST:PORT, such as lab.example.org:2575", "address"),
		formats.CharsetProblems(c.Charset),
		c.Into.Problems(),
		devices.Require(!isField, "an HL7 body has no field for the reply: write body or meta.NAME", "into"),
		devices.Require(!c.PassReply || c.Into == "", "into and pass_reply both say where the reply goes: keep one of the two", "pass_reply"),
	)
	taken := map[hl7.Code]bool{}
	for i, rule := range c.OnReply {
		index := strconv.Itoa(i)
		isReached := slices.ContainsFunc(rule.codes(), func(code hl7.Code) bool { return !taken[code] })
		problems = slices.Concat(problems,
			devices.Require(isReached || rule.Validate() != nil, "this rule is never used, since the rules above take all of its replies: move it up", "on_reply", index),
			devices.Require(rule.Value == nil || c.target() != "", "the value has nowhere to go: set into", "on_reply", index, "value"),
		)
		for _, code := range rule.codes() {
			taken[code] = taken[code] || rule.When == nil
		}
	}
	return problems
}

// Validate implements [devices.Validator].
func (r Rule) Validate() []devices.Problem {
	problems := onreply.Problems(r.Status, r.When, r.Then, r.Reason, r.Value)
	problems = append(problems, devices.Require(r.Status != nil || !query.Reads(r.When, "$status"),
		"without status this rule sees only AA and CA: add the codes that it is for, such as status: [AA, AE]", "when")...)
	for i, code := range r.codes() {
		problems = append(problems, devices.Require(slices.Contains(hl7.Codes(), code), "write AA, AE, AR, CA, CE or CR", "status", strconv.Itoa(i))...)
	}
	return problems
}

func (r Rule) codes() (codes []hl7.Code) {
	if r.Status == nil {
		return []hl7.Code{hl7.ApplicationAccept, hl7.CommitAccept}
	}
	for _, status := range r.Status {
		codes = append(codes, hl7.Code(strings.ToUpper(status)))
	}
	return codes
}

func (c SendConfig) target() into.Target {
	if c.PassReply {
		return into.Body
	}
	return c.Into
}

// PassesReply reports whether the partner's reply, which may repeat a secret, goes into the message.
func (c SendConfig) PassesReply() bool { return c.target() != "" }

// ReadsReplyBody tells a replay whether more of a reply than its start can affect the message.
func (c SendConfig) ReadsReplyBody(int) bool { return c.PassesReply() || len(c.OnReply) > 0 }

// ReadsReplyHeaders tells a replay that a reply has no headers.
func (SendConfig) ReadsReplyHeaders(int) (kept []string, others bool) { return nil, false }

// ReadsAttempt tells a replay whether a rule uses $attempt.
func (c SendConfig) ReadsAttempt(int) bool {
	return slices.ContainsFunc(c.OnReply, func(r Rule) bool {
		return query.Reads(r.When, "$attempt") || query.Reads(r.Value, "$attempt") || query.Reads(r.Reason, "$attempt")
	})
}
