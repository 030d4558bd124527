package mllp_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mllp"
)

func openSender(t testing.TB, settings string, answer func(p *peer, connection int, id string)) devices.Processor {
	return devicetest.Open(t, mllp.SendKind(), "address: "+serve(t, bind(t), answer)+"\n"+settings)
}

func TestTheSenderKeepsTheContract(t *testing.T) {
	devicetest.CheckProcessor(t, mllp.SendKind(), "address: "+serve(t, bind(t), accept))
}

func TestOnlyAnAcceptWithTheMessagesIDIsAPass(t *testing.T) {
	for answer, want := range map[string][]string{
		ack("AA", "1"):          {"pass: "},
		"\r\n" + ack("CA", "1"): {"pass: "},
		ack("AE", "1|no ward"):  {"refusal: ", "answered AE Application Error: no ward"},
		ack("CR", "1\rERR||PID^1^3|101^Required|E||||no id"): {"refusal: ", "PID^1^3; 101^Required; no id"},
		ack("AR", "1"):             {"doubtful, transient: "},
		ack("CE", "1"):             {"doubtful, transient: "},
		ack("AA", "2"):             {"unanswered: ", `MSA-2 "2", but the message has MSH-10 "1"`},
		ack("AE", "|cannot parse"): {"refusal: ", "cannot parse"},
		ack("AA", ""):              {"unanswered: ", `MSA-2 ""`},
		ack("OK", "1"):             {"unanswered: ", "no MSA segment with one of the codes"},
		framed("\x06"):             {"unanswered: ", "not HL7"},
		"HTTP/1.1 400 Bad Request": {"unanswered: ", "this is not MLLP"},
		ack("AA", "1")[:34]:        {"unanswered: ", "cannot be read"},
		"":                         {"unanswered: ", "it closed the connection"},
	} {
		sender := openSender(t, "", func(p *peer, _ int, _ string) {
			p.write(answer)
			_ = p.Close()
		})
		wantText(t, send(t, sender, adt("1", "")), want...)
	}
	wantText(t, send(t, devicetest.Open(t, mllp.SendKind(), "address: "+freeAddress(t)), adt("1", "")), "outage: ", "refused")
}

func TestALateOrSecondAckIsNotTheNextMessages(t *testing.T) {
	connections := make(chan string, 10)
	sender := openSender(t, "", func(p *peer, connection int, id string) {
		connections <- fmt.Sprint(id, connection)
		switch {
		case id == "late":
			_, _ = io.Copy(io.Discard, p.from) // until the sender has closed the connection
			p.write(ack("AA", id))
		case connection == 2:
			p.write(ack("AA", id) + ack("AA", id))
		default:
			p.write(ack("AE", id))
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if result := sender.Process(ctx, devices.NewMessage([]byte(adt("late", "")))); !result.Unanswered {
		t.Fatalf("got %+v", result)
	}
	got := []string{<-connections}
	for _, c := range [][2]string{{"a", "pass"}, {"b", "pass"}, {"b", "refusal"}} {
		wantText(t, send(t, sender, adt(c[0], "")), c[1])
		got = append(got, <-connections)
	}
	if !slices.Equal(got, []string{"late1", "a2", "b2", "b3"}) {
		t.Errorf("the messages and their connections are %v", got)
	}
}

func TestAPartnerMayCloseAfterEachAck(t *testing.T) {
	sender := openSender(t, "", func(p *peer, _ int, id string) {
		p.write(ack("AA", id))
		_ = p.Close()
	})
	for _, id := range []string{"1", "2", "3"} {
		wantText(t, send(t, sender, adt(id, "")), "pass: ")
	}
}

func TestWhatIsSentHasCRAndItsDeclaredCharset(t *testing.T) {
	s := new(store)
	address := listen(t, "", s)
	dial(t, address)
	declared := func(code string) string { return "MSH|^~\\&||||||||1||||||||" + code + "\r" }
	for _, c := range []struct{ settings, body, stated, want string }{
		{"", "\uFEFFMSH|^~\\&||||||||1\r\nPID|a^^||\n\nZZ1|", "", "MSH|^~\\&||||||||1\rPID|a^^||\rZZ1|\r"},
		{"", declared("") + "PID|\xfc\r", "", declared("") + "PID|\xfc\r"},
		{"", declared("8859/1") + "PID|\x80\r", "windows-1252", declared("8859/1") + "PID|\x80\r"},
		{"", declared("8859/1") + "PID|ü\r", "UTF-8", declared("8859/1") + "PID|\xfc\r"},
		{"charset: UTF-8", declared("8859/1") + "PID|\xfc\r", "", declared("UNICODE UTF-8") + "PID|ü\r"},
		{"charset: ISO-8859-1", declared("") + "PID|ü\r", "", declared("8859/1") + "PID|\xfc\r"},
	} {
		m := devices.NewMessage([]byte(c.body))
		if c.stated != "" {
			m.SetMeta(devices.CharsetEntry, devices.Text(c.stated))
		}
		result := devicetest.Open(t, mllp.SendKind(), "address: "+address+"\n"+c.settings).Process(t.Context(), m)
		if got := s.bodies(); result.Outcome != devices.Passed || got[len(got)-1] != c.want {
			t.Errorf("%q: got %q, %+v", c.body, got, result)
		}
	}
}

func TestABodyThatMLLPCannotCarryIsNotSent(t *testing.T) {
	sender := openSender(t, "charset: ISO-8859-1", func(*peer, int, string) { t.Error("a message was sent") })
	for body, want := range map[string]string{
		adt("1", "") + "NTE|a\x1c\r": "0x0B or 0x1C",
		adt("1", "") + "NTE|a\x0bb":  "0x0B or 0x1C",
		adt("1", "") + adt("2", ""):  "split by: hl7",
		adt("1", "") + "NTE|Ł":       "has no character",
		`{"a": 1}`:                   "the body is not HL7",
	} {
		wantText(t, send(t, sender, body), "refusal: ", want)
	}
}

func TestAMessageThatAsksForNoAckNeedsASetting(t *testing.T) {
	silent := func(p *peer, _ int, _ string) { _ = p.Close() }
	wantText(t, send(t, openSender(t, "", silent), adt("1", "NE|NE")), "unanswered: ", "set ack: requested")
	wantText(t, send(t, openSender(t, "ack: requested", silent), adt("1", "NE|NE")), "pass: ")
	wantText(t, send(t, openSender(t, "ack: requested", silent), adt("1", "AL|NE")), "unanswered: ")
	refusing := func(p *peer, _ int, id string) { p.write(ack("CR", id)) }
	wantText(t, send(t, openSender(t, "ack: requested", refusing), adt("1", "ER")), "refusal: ")
}

func TestRulesSayWhatAnAckMeans(t *testing.T) {
	const rules = `into: meta.visit
on_reply:
  - {status: AE, when: 'hl7("MSA-3") == "duplicate"', then: pass, value: '"known"'}
  - {status: [ae, AR], when: '$status == "AR"', then: wait, reason: 'busy: {{ hl7("MSA-3") }}'}
  - {when: 'hl7("MSA-3") | test("ignored")', then: filter}
  - {status: AA, then: pass, value: 'hl7("MSA-3")'}`
	for answer, want := range map[string]string{
		"AE|1|duplicate": "pass:  known AE",
		"AE|1|other":     "refusal: ",
		"AR|1|backup":    "outage: busy: backup",
		"AA|1|ignored":   "filter: ",
		"AA|1|V-7":       "pass:  V-7 AA",
		"AA|1":           "when in rule 3 of on_reply failed",
	} {
		code, rest, _ := strings.Cut(answer, "|")
		m := devices.NewMessage([]byte(adt("1", "")))
		result := openSender(t, rules, func(p *peer, _ int, _ string) { p.write(ack(code, rest)) }).Process(t.Context(), m)
		wantText(t, fmt.Sprintf("%s: %s %s %s", devicetest.Sort(result), result.Reason, m.Meta["visit"].Data, m.Meta["mllp_status"].Data), want)
	}
	for settings, want := range map[string]string{
		"on_reply: [{status: 500, then: wait}]":                           "write AA, AE",
		"on_reply: [{status: AE, then: wait}, {status: AE, then: error}]": "never used",
		"into: body.ack": "no field for the reply",
	} {
		devicetest.Refuse(t, mllp.SendKind(), "address: lab:1\n"+settings, want)
	}
}
