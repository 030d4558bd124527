package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
)

// A podSpec is the part of a Kubernetes pod that decides how it stops.
type podSpec struct {
	GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
	Containers   []struct {
		Args      []string
		Lifecycle struct {
			PreStop map[string]struct{ Seconds int } `yaml:"preStop"`
		}
	}
}

func TestAPodWaitsBeforeItStopsAndHasTimeToDoBoth(t *testing.T) {
	manifest, err := os.Open("../../deploy/kubernetes.yaml")
	requireNoError(t, err)
	defer manifest.Close()
	var object struct {
		Kind string
		Spec struct{ Template struct{ Spec podSpec } }
	}
	for decoder := yaml.NewDecoder(manifest); object.Kind != "Deployment"; {
		requireNoError(t, decoder.Decode(&object))
	}
	pod := object.Spec.Template.Spec
	container := pod.Containers[0]

	// The image has no shell and no sleep program, so an exec hook would fail at once.
	wait := time.Duration(container.Lifecycle.PreStop["sleep"].Seconds) * time.Second
	if len(container.Lifecycle.PreStop) != 1 || wait < 5*time.Second {
		t.Errorf("preStop is %v, want a sleep action of 5 seconds or more", container.Lifecycle.PreStop)
	}
	var stop time.Duration
	for _, arg := range container.Args {
		if value, found := strings.CutPrefix(arg, "--stop-timeout="); found {
			stop, err = time.ParseDuration(value)
			requireNoError(t, err)
		}
	}
	const margin = 15 * time.Second
	if grace := time.Duration(pod.GraceSeconds) * time.Second; stop == 0 || grace < wait+stop+margin {
		t.Errorf("a grace period of %v does not cover a wait of %v, a stop of %v and %v to spare", grace, wait, stop, margin)
	}
}
