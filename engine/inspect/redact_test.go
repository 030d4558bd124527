package inspect

import (
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/archive"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/search"
)

// viewerRoles are the viewer, and roles that the policy does not know.
var viewerRoles = []account.Role{account.Viewer, "", "auditor", "ADMINISTRATOR"}

// marker starts every text that [marked] writes. The path of the text's field follows it.
const marker = "marker:"

// marked returns a value in which every exported field is set, at any depth.
func marked[T any](t *testing.T) T {
	t.Helper()
	var value T
	fill(t, reflect.ValueOf(&value).Elem(), "")
	return value
}

func fill(t *testing.T, v reflect.Value, path string) {
	t.Helper()
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(marker + path)
	case v.Type() == reflect.TypeFor[[]byte]():
		v.SetBytes([]byte(marker + path))
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt(), v.CanUint(), v.CanFloat():
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), path)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), path)
	case kind == reflect.Array:
		fill(t, v.Index(0), path)
	case kind == reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		fill(t, key, path)
		element := reflect.New(v.Type().Elem()).Elem()
		fill(t, element, path)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				fill(t, v.Field(i), strings.TrimPrefix(path+"."+field.Name, "."))
			}
		}
	default:
		t.Fatalf("the field %s has the type %s, which this test cannot fill", path, v.Type())
	}
}

// markersIn returns the paths of the markers that a value contains, sorted, and each once.
func markersIn(value any) []string {
	var paths []string
	var visit func(v reflect.Value)
	visit = func(v reflect.Value) {
		switch kind := v.Kind(); {
		case kind == reflect.String:
			if _, path, found := strings.Cut(v.String(), marker); found {
				paths = append(paths, path)
			}
		case v.Type() == reflect.TypeFor[[]byte]():
			visit(reflect.ValueOf(string(v.Bytes())))
		case kind == reflect.Pointer && !v.IsNil():
			visit(v.Elem())
		case kind == reflect.Slice, kind == reflect.Array:
			for i := range v.Len() {
				visit(v.Index(i))
			}
		case kind == reflect.Map:
			for key, element := range v.Seq2() {
				visit(key)
				visit(element)
			}
		case kind == reflect.Struct:
			for i := range v.NumField() {
				visit(v.Field(i))
			}
		}
	}
	visit(reflect.ValueOf(value))
	slices.Sort(paths)
	return slices.Compact(paths)
}

// checkRedaction checks that a viewer sees exactly the allowed texts of a T, and an administrator all of it.
func checkRedaction[T any](t *testing.T, redact func(policy, T) T, allowed ...string) {
	t.Helper()
	slices.Sort(allowed)
	forViewer := redact(policy{role: account.Viewer}, marked[T](t))
	if got := markersIn(forViewer); !slices.Equal(got, allowed) {
		t.Errorf("a viewer sees the texts %q, want %q", got, allowed)
	}
	for _, role := range viewerRoles {
		if got := redact(policy{role: role}, marked[T](t)); !reflect.DeepEqual(got, forViewer) {
			t.Errorf("the role %q sees %+v, and a viewer %+v", role, got, forViewer)
		}
	}
	if got := redact(policy{role: account.Administrator}, marked[T](t)); !reflect.DeepEqual(got, marked[T](t)) {
		t.Errorf("an administrator sees only %+v", got)
	}
}

// Add a field to one of these lists only if it can never quote a body, metadata or a partner's reply.
func TestAViewerSeesOnlyTheAllowedTexts(t *testing.T) {
	t.Run("summary", func(t *testing.T) {
		checkRedaction(t, policy.summary, "Channel", "Queue", "Key", "Sender", "SourceID", "Fields", "State", "Device", "ResumePoint", "MovedTo")
	})
	t.Run("step", func(t *testing.T) {
		checkRedaction(t, policy.step, "Kind", "Device", "Outcome", "Node", "Version", "Next", "By", "To")
	})
	t.Run("job request", func(t *testing.T) {
		redact := func(p policy, r record.JobRequest) record.JobRequest {
			return p.job(record.Job{JobRequest: r}).JobRequest
		}
		checkRedaction(t, redact, "Action", "To", "By", "Filter.State", "Filter.Key", "Filter.Device", "Filter.Fields", "Filter.Split")
	})
	t.Run("the message of a job", func(t *testing.T) {
		redact := func(p policy, m record.Summary) record.Summary {
			return *p.job(record.Job{Tried: &m}).Tried
		}
		checkRedaction(t, redact, markersIn(policy{}.summary(marked[record.Summary](t)))...)
	})
}

func TestUnknownRolesGetNoContent(t *testing.T) {
	const content = marker + "content"
	stored := search.Detail{
		Summary: record.Summary{Reason: content},
		History: record.Append("", record.Step{Device: "send", Outcome: string(devices.Failed), Reason: content}),
		Meta:    record.EncodeMeta(devices.Metadata{"name": devices.Text(content)}),
	}
	shown := func(p policy) map[string]any {
		event := telemetry.Event{Level: slog.LevelWarn, Attributes: map[string]string{"reason": content, "new": content}}
		m := p.message(stored)
		return map[string]any{
			"reason": m.Summary, "history": m.History, "metadata": m.Meta, "final metadata": m.FinalMeta,
			"content": p.content(content), "cause": p.cause(1, content), "event": p.events([]telemetry.Event{event}),
		}
	}
	for name, value := range shown(policy{role: account.Operator}) {
		if markersIn(value) == nil {
			t.Errorf("an operator does not see the %s", name)
		}
	}
	for _, role := range viewerRoles {
		p := policy{role: role}
		for name, value := range shown(p) {
			if markersIn(value) != nil {
				t.Errorf("the role %q sees the %s: %+v", role, name, value)
			}
		}
		if err := p.requireContent("an export"); !errors.Is(err, errs.ErrForbidden) {
			t.Errorf("an export by the role %q gives %v, want a refusal", role, err)
		}
		if !p.eventFilter(telemetry.EventFilter{}).SkipsAttributes {
			t.Errorf("the role %q may search the attributes of events", role)
		}
	}
}

func TestOnlyAnAdministratorGetsRestrictedContent(t *testing.T) {
	const secret = marker + "secret"
	meta := devices.Metadata{"name": devices.Text(secret)}
	stored := search.Detail{
		Summary: record.Summary{Restricted: true, FinalRestricted: true},
		History: record.Append("", record.Step{Device: "send", Outcome: string(devices.Failed), Reason: secret, Restricted: true}),
		Meta:    record.EncodeMeta(meta),
	}
	for _, role := range slices.Concat(viewerRoles, []account.Role{account.Operator, account.Administrator}) {
		p := policy{role: role}
		m := p.message(stored)
		exported := &archive.Record{Details: archive.Details{Restricted: true}, Meta: meta, Body: []byte(secret)}
		p.exported(exported)
		for name, allowed := range map[string]bool{
			"see the history":  markersIn(m.History) != nil,
			"see the metadata": markersIn([]devices.Metadata{m.Meta, m.FinalMeta}) != nil,
			"export it":        markersIn(exported) != nil,
			"read the body":    p.requireVersion(1, true) == nil,
			"search the body":  !p.filter(record.Filter{Contains: []byte("x")}).SkipsRestricted,
		} {
			if want := role == account.Administrator; allowed != want {
				t.Errorf("the role %q may %s: %t, want %t", role, name, allowed, want)
			}
		}
	}
}
