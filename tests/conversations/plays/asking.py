"""Exact commands, questions, follow-ups, the form and help."""


async def help_lists_the_commands(chat):
    await chat.start()
    await chat.ask("help")
    await chat.command("help")
    await chat.ask("checkout is throwing 500s, roll it back")


async def a_bare_deploy_is_completed_by_questions(chat):
    await chat.start()
    question = await chat.ask("deploy")
    await chat.press("alice", question, "checkout")
    environment = await chat.say("v2", thread=question)
    await chat.press("alice", environment, "production")
    await chat.press("alice", environment, "staging", stale=True)


async def a_missing_service_is_asked_for(chat):
    await chat.start()
    for action in ("rollback", "restart", "logs"):
        await chat.ask(action)
    await chat.say("payments", thread=await chat.ask("restart"))
    await chat.say("never mind", thread=await chat.ask("scale to 4"))


async def a_missing_count_or_direction_is_asked_for(chat):
    await chat.start()
    await chat.press("alice", await chat.ask("scale checkout"), "x2")
    await chat.say("7", thread=await chat.ask("scale checkout"))
    await chat.press("alice", await chat.ask("scale checkout by 3"), "+3")


async def unknown_names_get_the_nearest(chat):
    await chat.start(services={"search": {"only_in": ["staging"]}})
    await chat.press("alice", await chat.ask("status chekout"), "checkout")
    await chat.say("staging", thread=await chat.ask("restart checkout in stagng"))
    await chat.ask("promote checkout from stagng to production")
    await chat.ask("deploy checkout v22 to production")
    await chat.ask("restart search in production")


async def latest_is_no_revision(chat):
    await chat.start()
    await chat.say("v2", thread=await chat.ask("deploy checkout latest to production"))
    await chat.ask("rollback checkout to latest")


async def only_a_scale_can_be_scheduled(chat):
    await chat.start()
    await chat.press("alice", await chat.ask("deploy checkout v2 to production at 08:00"), "Preview now")
    await chat.press("alice", await chat.ask("restart checkout at 08:00"), "Cancel")


async def invalid_values_are_refused(chat):
    await chat.start()
    for request in (
        "deploy checkout v2 to production canary 0",
        "deploy checkout v2 to production canary 21",
        "scale checkout to 4 for 8d",
        "scale checkout to 4 at 25:00",
        "scale checkout to many",
        "logs checkout since 8d",
        f'logs checkout filter "{"x" * 201}"',
        "deploy checkout v2 from staging to production",
        "promote checkout",
    ):
        await chat.ask(request)


async def other_spellings_of_exact_commands(chat):
    await chat.start()
    for request in (
        "Deploy v2 payments to prod.",
        "scale checkout to 5 pods on staging",
        "scale checkout -1",
        "scale checkout by x1.5 for 90 minutes",
        "scale checkout to 4 tomorrow at 08:00",
        "`restart payments`",
    ):
        await chat.ask(request)


async def make_that_10_replaces_and_same_in_staging_adds(chat):
    await chat.start()
    card = await chat.ask("scale checkout to 8")
    await chat.ask("make that 10", thread=card)
    await chat.ask("same in staging", thread=card)
    await chat.ask("same in staging")


async def a_refused_request_can_be_corrected(chat):
    await chat.start()
    refusal = await chat.ask("scale checkout to 400")
    await chat.ask("make that 4", thread=refusal)
    await chat.press("alice", await chat.ask("5", thread=refusal), "Yes")


async def names_come_from_the_thread_the_channel_or_the_dm(chat):
    await chat.start()
    await chat.ask("restart", thread=await chat.ask("status payments in staging"))
    await chat.ask("restart", channel="#incident")
    chat.note("a pager posts")
    page = await chat.slack.post_as_bot("#ops", "payments-api in staging: p99 is high")
    await chat.world.quiet()
    await chat.ask("history", thread=page)
    await chat.say("status checkout in staging", channel="alice")
    await chat.say("scale to 4", channel="alice")


async def messages_that_are_not_acted_on(chat):
    await chat.start()
    await chat.ask("x" * 4001)
    await chat.say("@Handrail restart checkout", age=3600)
    await chat.ask("status", "guest")
    await chat.ask("status", "outsider", "#partners")


async def the_slash_command_asks_and_answers_in_the_channel(chat):
    await chat.start()
    await chat.command("status checkout")
    await chat.command("scale checkout to 400")
    await chat.say("staging", thread=await chat.command("deploy checkout v2"))


async def _through_the_form(chat, action, environment="production", **detail):
    await chat.command("")
    return await chat.submit("alice", action=action, service="checkout", environment=environment, **detail)


async def the_form_previews_each_change(chat):
    await chat.start()
    await chat.release("v2")
    await chat.command("")
    await chat.form("alice")
    await chat.submit("alice", action="deploy", service="checkout", environment="staging", detail="v3")
    await _through_the_form(chat, "rollback")
    await _through_the_form(chat, "rollback", detail="v1")
    await _through_the_form(chat, "scale", detail="8")
    await _through_the_form(chat, "scale", detail="+2")
    await _through_the_form(chat, "restart")


async def the_form_reads_and_asks_for_what_is_missing(chat):
    await chat.start()
    chat.platform.say("checkout", lines=["order 17 was declined"])
    await _through_the_form(chat, "logs", detail="was declined")
    await _through_the_form(chat, "status", "staging")
    await _through_the_form(chat, "history", detail="ignored")
    await _through_the_form(chat, "deploy")
    await _through_the_form(chat, "scale")
    await _through_the_form(chat, "scale", detail="lots")
