# Does a plugin with a hook and a server help?
name: plugin
tasks: [tasks/*]
model: claude-haiku-4-5
agent: claude-code
arms:
  control: {}
  plugin:
    plugins: [plugins/house-rules]
# Remove this and name a gateway to ask a real model.
rehearsal: {plant: "with dots: 31.01.2026", solve_rate: 0, solve_rate_with_fact: 1}
