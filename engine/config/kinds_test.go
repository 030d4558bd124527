package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

type endpoint struct {
	Address string `yaml:"address"`
}

type listenConfig struct {
	endpoint
	Queue    string         `yaml:"queue" required:"true"`
	Password devices.Secret `yaml:"password"`
}

type shapeConfig struct {
	JQ       devices.Expression `yaml:"jq"`
	Template devices.Template   `yaml:"template"`
}

func (c shapeConfig) Validate() []devices.Problem {
	if (c.JQ == nil) == (c.Template == nil) {
		return []devices.Problem{{Text: "set either jq or template"}}
	}
	return nil
}

type sendConfig struct {
	URL     devices.Template            `yaml:"url" required:"true"`
	Method  string                      `yaml:"method" enum:"POST,PUT"`
	Headers map[string]devices.Template `yaml:"headers"`
}

func (c *sendConfig) Validate() (problems []devices.Problem) {
	if !strings.HasPrefix(c.URL.Literals()[0], "http") {
		problems = append(problems, devices.Problem{Key: []string{"url"}, Text: c.URL.String() + " is not HTTP"})
	}
	if c.Headers["Host"] != nil {
		problems = append(problems, devices.Problem{Key: []string{"headers", "Host"}, Text: "it follows from the url"})
	}
	return problems
}

type route struct {
	When   devices.Expression `yaml:"when" required:"true"`
	Weight int                `yaml:"weight"`
}

func (r *route) SetDefaults() { r.Weight = 1 }

func (r *route) Validate() []devices.Problem {
	if r.Weight < 1 {
		return []devices.Problem{{Key: []string{"weight"}, Text: "must be at least 1"}}
	}
	return nil
}

// mixedConfig has a setting of every type.
type mixedConfig struct {
	Text   string            `yaml:"text"`
	Flag   bool              `yaml:"flag"`
	Maybe  *bool             `yaml:"maybe"`
	Count  int               `yaml:"count"`
	Port   uint16            `yaml:"port"`
	Ratio  float64           `yaml:"ratio"`
	Wait   time.Duration     `yaml:"wait"`
	Size   devices.Size      `yaml:"size"`
	States []string          `yaml:"states" enum:"processed,filtered"`
	Labels map[string]string `yaml:"labels"`
	Routes []route           `yaml:"routes"`
	Proxy  *endpoint         `yaml:"proxy"`
}

func mixedDefaults() mixedConfig {
	return mixedConfig{Text: "default", Count: 7, Labels: map[string]string{"a": "1"}, Proxy: &endpoint{"default"}}
}

func mixedKind() devices.Kind {
	return devices.ProcessorKind("mixed", "Has every type.", mixedDefaults(), nil)
}

func shapeKind() devices.Kind { return devices.ProcessorKind("shape", "Shapes.", shapeConfig{}, nil) }

func sendKind() devices.Kind {
	return devices.DestinationKind("send", "Sends.", sendConfig{Method: "POST"}, nil)
}

func waitKind() devices.Kind {
	kind := devices.ProcessorKind("wait", "Delays.", struct{}{}, nil)
	kind.Delays = true
	return kind
}

func newLoader(env map[string]string) config.Loader {
	return config.Loader{
		Kinds: []devices.Kind{
			devices.SourceKind("listen", "Listens.", listenConfig{}, nil), shapeKind(), sendKind(), mixedKind(), waitKind(),
			devices.ExpanderKind("parts", "Expands.", struct{}{}, nil),
		},
		Env: func(name string) (string, bool) { value, ok := env[name]; return value, ok },
	}
}

func decode[C any](t *testing.T, kind devices.Kind, env map[string]string, settings string) C {
	t.Helper()
	decoded, findings := newLoader(env).Decode(kind, settings)
	if findings != nil {
		t.Fatalf("unexpected findings:\n%s", findings)
	}
	return *decoded.(*C)
}

func parse(t *testing.T, env map[string]string, file string) *config.Channel {
	t.Helper()
	channel, findings := newLoader(env).Parse("c.yaml", []byte(file))
	if findings != nil {
		t.Fatalf("unexpected findings:\n%s", findings)
	}
	return channel
}
