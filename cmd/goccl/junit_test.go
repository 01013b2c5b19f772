package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/goccl/goccl/coll/conformance"
)

func TestJUnitKeepsNamesAndMessagesAsText(t *testing.T) {
	var out strings.Builder
	require.NoError(t, writeJUnit(&out, &conformance.Report{
		Backend: "a&b", Version: 23007, Seed: 5, Passed: 1, Failed: 1, Skipped: 1, Elapsed: 1500 * time.Millisecond,
		Results: []conformance.Result{
			{Name: "calls/one", Status: conformance.Passed, Elapsed: time.Millisecond},
			{Name: `field/"<two>"`, Status: conformance.Failed, Reason: "</failure>]]>\nbytes \x1b\xff"},
			{Name: "three", Status: conformance.Skipped, Reason: "no GPU"},
		},
	}, nil))
	assert.Equal(t, `<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="goccl conform" tests="3" failures="1" errors="0" skipped="1" time="1.500000">
    <properties>
      <property name="backend" value="a&amp;b"></property>
      <property name="version" value="23007"></property>
      <property name="seed" value="5"></property>
    </properties>
    <testcase classname="calls" name="calls/one" time="0.001000"></testcase>
    <testcase classname="field" name="field/&#34;&lt;two&gt;&#34;" time="0.000000">
      <failure message="&lt;/failure&gt;]]&gt;">&lt;/failure&gt;]]&gt;&#xA;bytes `+"\uFFFD\uFFFD"+`</failure>
    </testcase>
    <testcase classname="three" name="three" time="0.000000">
      <skipped message="no GPU">no GPU</skipped>
    </testcase>
  </testsuite>
</testsuites>
`, out.String())
}

func TestJUnitShowsARunThatIsNoPass(t *testing.T) {
	for want, stopped := range map[string]error{"context canceled": context.Canceled, "every case was skipped": nil} {
		var out strings.Builder
		require.NoError(t, writeJUnit(&out, &conformance.Report{}, stopped))
		assert.Regexp(t, `(?s)tests="1" failures="0" errors="1".*<error message="[^"]*`+want, out.String())
	}
}
