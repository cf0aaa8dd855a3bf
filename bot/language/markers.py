"""Words that limit or order a request, in English and in `measures.LANGUAGES`.

A marker only ever holds a card back or admits a value that was typed, so a missing one costs a question
or leaves the model's reading alone. `*` ends a stem, and `_` is a space.
"""

import re

CJK = r"\u2e80-\u9fff\uac00-\ud7af"
_LETTER = rf"(?-i:[^\W{CJK}])"  # folding the case of so many characters would slow every start


def _any(listed: str) -> re.Pattern[str]:
    spaced = [each for each in listed.split() if not re.search(f"[{CJK}]", each)]
    unspaced = "".join(f"|{each}" for each in listed.split() if each not in spaced).replace("_", r"\s*")
    words = "|".join(spaced).replace("*", r"\w*").replace("_", r"\s+")
    return re.compile(rf"(?<!{_LETTER})(?<!-)(?:{words})(?!{_LETTER}){unspaced}", re.IGNORECASE)


TRANSLATED = {
    "production": _any(r"""
        producci[oó]n produktion produ[cç][aã]o produzione productie produkcj* прод прод[еау] продакшн*
        продакшен* üretim* canlı* 本番 生产 线上 운영 프로덕션
    """),
    "staging": _any("стейдж* стейж* ステージング 预发 스테이징"),
}
FACTORS = {
    2: _any(r"""
        doubl* twice *doppel* duplic* dupliq* dobl* dobr* raddopp* doppio verdubbel* podw[oó]j* удво* вдвое
        iki_kat* 倍 배
    """),
    3: _any("tripl* *dreifach* potr[oó]j* утро[ий]* втрое"),
    4: _any("quadrupl*"),
    0.5: _any(r"""
        half halv* halbier* hälfte mitad moitié metade metà dimezz* helft połow* половин* yarı* 半 절반
    """),
}
PODS = _any(r"""
    pods? pod[ayóz]* box(es)? r[eé]pli* instan[cz]* instância* istanz* cop(y|ies) workers? containers? под
    под[аеоыу]* реплик* инстанс* ポッド 台 個 个 つ 副本 实例 대 개 파드
""")
CANARY = _any("canar* kanar* канаре* カナリア 金丝雀 灰度 카나리")
TO = _any("to onto on -> = or auf zu* nach a à al alla vers sur en para pra naar do na на до к 到 至 成")
FROM = _any("from replace replacing over von vom aus desde depuis van z с из 从")
TOMORROW = _any("tomorrow tmrw? morgen mañana demain amanhã domani jutro завтра yarın 明日 明天 내일")
LATER = _any(r"""
    later tonight tomorrow tmrw? eod schedul* (this|in_the)_(afternoon|evening) in_the_morning
    next_(week|month|time) in_a_(bit|while|moment|few|sec) (mon|tues|wednes|thurs|fri|satur|sun)day
    every_(hour|day) später nachher (?<!heute\s)morgen heute_(abend|nacht)
    (mon|diens|donners|frei|sams|sonn)tag mittwoch más_tarde mañana esta_(noche|tarde) lunes viernes plus_tard
    demain ce_soir cette_nuit lundi vendredi mais_tarde amanhã à_noite più_tardi domani stasera stanotte
    straks vanavond vannacht później jutro wieczorem позже завтра вечером ночью yarın bu_(gece|akşam) 後で
    weekdays month_end on_the_(hour|\d+(st|nd|rd|th)) (quarter|half)_past madrugada domattina полуноч* 凌晨
    come_(the_)?(morning|evening|night\w*) あとで 明日 今夜 今晩 明朝
    稍后 明天 明[早晚] 今晚 나중 내일
""")
UNTIL = _any("until till til bis hasta jusqu* até fino finché tot(dat)? dopóki пока kadar まで 直到 까지")
DURING = _any("during for_the_(duration|length) (through|thru)_the_night")
TEMPORARY = _any(r"""
    tempor* temp overnight for_to(day|night) weekend* week-end briefly during while for_now
    for_(a|an|the|this|next)_(bit|while|few|couple|moment|little|short|time|rest|next|day|night|week|duration)
    for_(a|the|this)_(morning|afternoon|evening|holidays?|peak|rush) (over|through)_the vorübergehend vorerst
    erstmal kurzzeitig wochenende über_nacht während por_ahora un_rat* un_momento eine_weile kurz un_moment
    un_po' um_(tempo|pouco) ненадолго (put|take|scale)_(it_)?back_(after*|later) fin_de_semana durante
    mientras provisoi* pour_(l'instant|le_moment|la_nuit) pendant le_temps por_enquanto fim_de_semana per_ora
    fine_settimana tijdelijk voorlopig even(tjes)?_op tymczasow* na_razie na_chwilę na_noc временно выходн*
    на_(ночь|время) geçici hafta_sonu* şimdilik 一時 週末 しばらく の間 临时 暂时 周末 期间 임시 잠시 잠깐
    주말 동안 for_a_(\w+_)?(bit|sec*|while|min*|tick|spell) for_the_length ride_out (not|nothing)_permanent*
    enquanto на_час* 一阵 (short|quick|brief)_burst then_(put|take|scale|drop|bring)_it_back
    \w+l[ıiuü]ğ[ıiuü]n[ae]
""")
CONDITION = _any(r"""
    if unless once when(ever)? as_soon_as as_long_as provided assuming in_case pending subject_to wenn falls
    sobald sofern nachdem si(?!\sè) s'il cuando en_cuanto quand lorsque dès_que une_fois se quando assim_que
    caso appena als zodra indien wanneer jeśli jeżeli gdy kiedy jak_tylko если когда как_только eğer
    so_long_as the_moment contingent iff on_my_(go|signal) a_patto tenzij jak_\w+(ą|ie|się) jak_s\w+
    \w{3,}[ıiuü]nc[ae] 는_대로
    完再 *[aeiıuü][rz]s[ae] もし たら なら 場合 次第 如果 要是 等到 的话 만약 [으하되나]면
""")
AFTER = _any("after nach después_de tras après depois_d* dopo nadat po после sonra 後に 之后 以后 후에")
THEN = _any(r"""
    then afterwards? after_that followed_by first next_up dann danach anschließend zuerst erst luego después
    primero puis ensuite d'abord depois primeiro poi prima daarna eerst potem najpierw потом затем сначала
    önce sonra それから その後 まず てから 然后 再 先 먼저 다음
""")
PAST = _any(r"""
    since ago last past been started began yesterday* earlier seit vor gestern desde hace ayer depuis il_y_a
    lleva* tá_com ってる ている 了， hier há faz fa da sinds geleden od temu назад уже с(?=\s\d) beri önce dır
    前 から 以来 已经 전 부터 째
""")
SINCE = _any("since last past after seit desde depuis dalle sinds od с после beri から 以来 以降 이후 부터")
CHANGE = _any(r"""
    chang* edit* tweak* *änderung* cambio* modifi* mudança* alteraç* wijziging* zmian* изменени* değişikli*
    変更 修改 改动 변경
""")
KINDS_OF_CHANGE = {
    "env": _any("env envs env-vars? environment_var* umgebungsvariabl* variables?_d* 環境変数 环境变量"),
    "config": _any("config* konfig* конфиг* flags? 設定 配置 설정"),
    "resources": _any("resources? memory cpu limits?"),
    "replicas": _any("replicas? scal(e|ing) scale-(up|down)"),
}
ONLY_PART = _any(r"""
    (just|only)_(one|1|a_single|that_one|this_one|half|some) one_of half_(of|the|its) (?<!\.)\d+_of_the
    (two|three)_of_the a_(third|quarter|handful|sliver)_of a_couple_(\w+_)?pods pods?_(older|that|which)
    cohort tenant tier trickle some_of not_all
    (single|one|that|this|oldest|first|a)_(\w+_)?(pod|instance|replica) (a_few|a_couple(_of)?)_pods
    any_one spare_the all_save whatever_(\w+_)?pods shards?_\d ring_\d \d+_in_\d+_(requests|users)
    only_the_(\w+_){1,2}(pods?|ones?) the_one_(that|which|on)
    (bad|stuck|broken|crashing|hung|slow|sick)_(pod|instance) for_(\w+_)(users|customers|tenants) except
    apart_from other_than all_but (only|just)_for (only|just)_to_(internal|beta|some)
    (slice|fraction|share|portion|subset|bit)_of gradual* nur_(ein*|die|den|für|auf) nicht_alle außer
    solo_(un*|el|la|para) sólo no_todos excepto menos_el salvo seulement un_seul* pas_tous sauf
    só_(um*|o|para) apenas exceto soltanto tranne alleen behalve tylko oprócz только кроме sadece yalnız*
    solo_en menos_el tirando metà_dei пару 절반만 yüzde hariç だけ のみ 以外 只 仅 除了 [개대나]만 제외
""")
SPARES = _any(r"""
    (skip*|without)(?!\s+(\w+\s+)?(canary|downtime|delay|waiting|approval))
    except* exclu* omit* spar(e|ing) minus leav(e|ing) alone untouched touch* but_not other_than
    apart_from aside_from (all|everything)_but hands_off außer ohne sauf sans salvo sin menos exceto tranne
    senza behalve zonder oprócz кроме без hariç 以外 除了 제외 빼고
""")
EXCEPTS = _any("except excepting exclude excluding without but_not other_than apart_from aside_from")
WANTED = _any(r"""
    (?<!not\s)(?<!n't\s)includ(e|es|ed|ing) especially crash* fail(s|ed|ing) (is|are|went)_down broke*
    erroring throwing stuck hung wedged oom* dying unhealthy 5xx 5\d\ds
""")
ANY_ONE_POD = _any(r"""
    (one|1|a|a_single)_(\S+_)?(pod|instance|replica)(?!\s+(at\s+a|by|after)\b)
    one_of_(\S+_){1,2}(pods|instances|replicas)
""")
THINGS = _any(r"""
    db database* datenbank base_de_(datos|données|dados) postgres mysql redis kafka cache queue sidecar proxy
    ingress nodes? cron* jobs? migrations? баз[аыу] データベース 数据库
""")
EVERYWHERE = _any(r"""
    everywhere globally worldwide (all|every|each|both)_(\w+_){0,2}(regions?|env*|clusters?) überall
    alle*_(\w+_)?(regionen|umgebungen) todas_(las|as)_regi* todos_(los|os)_(entornos|ambientes) partout
    toutes_les_régions tous_les_env* ovunque overal wszędzie везде всех_регион* tüm_(bölge|ortam)*
    全リージョン 全環境 所有(区域|环境) 모든
""")
PLACES = _any(r"""
    *umgebung *omgeving homologação entorno ambiente environnement omgeving środowisk* окружени* стенд* ortam*
    環境 环境 환경
""")
METRICS = _any(r"""
    err* 5xx [45]\d\ds? cpu mem* latenc* rate fail* fehler* ошиб* błęd* hata* エラー 错误 에러 오류
""")
CORRECTS = _any(r"""
    no nope nah actually instead meant rather sorry oops wait correction make_(that|it) change_(that|it) nein
    doch lieber statt mejor perdón non plutôt não melhor anzi invece nee liever nie jednak нет лучше hayır
    いや やっぱり じゃなくて 不对 改成 아니 말고
""")
